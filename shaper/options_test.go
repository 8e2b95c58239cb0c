package shaper_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
)

func TestShortConstructors(t *testing.T) {
	type constructor func(int64, time.Duration, func(int), func(int), ...shaper.Option) (*shaper.Shaper[int], error)
	for _, c := range []struct {
		construct constructor
		options   []shaper.Option
		limit     string
		capacity  int64
		next      time.Duration // once ten units have come
		forwarded int
	}{
		{shaper.NewTokenBucket[int], nil, "[4/s,token,burst=4]", 4, 250 * ms, 4},
		{shaper.NewTokenBucket[int], []shaper.Option{shaper.Burst(6)}, "[4/s,token,burst=6]", 6, 250 * ms, 6},
		{shaper.NewLeakyBucket[int], nil, "[4/s,leaky]", 1, 250 * ms, 1 + 4},
		{shaper.NewLeakyBucket[int], []shaper.Option{shaper.Queue(2)}, "[4/s,leaky]", 1, 250 * ms, 1 + 2},
		{shaper.NewFixedWindow[int], nil, "[4/s,fixed]", 4, time.Second, 4},
		{shaper.NewSlidingWindow[int], nil, "[4/s,sliding]", 4, time.Second + 1, 4},
		{shaper.NewRollingWindow[int], nil, "[4/s,rolling,slots=20]", 4, time.Second, 4},
	} {
		synctest.Test(t, func(t *testing.T) {
			var forwarded, dropped int
			s := must(c.construct(4, time.Second, func(int) { forwarded++ }, func(int) { dropped++ }, c.options...))
			shows(t, "limit", s.Stats().Limits, c.limit)
			equal(t, c.limit+" capacity and what remains", [2]int64{s.Capacity(), s.Remaining()}, [2]int64{c.capacity, c.capacity})
			s.HandleBatch(make([]int, 10))
			equal(t, c.limit+" next", s.Next(1), c.next)
			equal(t, "error", s.Drain(t.Context()), nil)
			equal(t, c.limit+" forwarded and dropped", [2]int{forwarded, dropped}, [2]int{c.forwarded, 10 - c.forwarded})
		})
		if _, err := c.construct(0, time.Second, func(int) {}, nil); err == nil {
			t.Errorf("%s takes a count of zero", c.limit)
		}
	}
}
