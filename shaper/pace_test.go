package shaper_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
)

func TestASlowDownCanBeUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newDrivenRig(shaper.Config{Limits: limits("100/s"), Block: true}, shaper.DriverOptions[packet]{}, byKey)
		r.driver.SlowDown(packet{}, time.Now())
		fall := r.driver.SlowDown(packet{}, time.Now())
		equal(t, "fall", fall, 25)
		r.driver.UndoSlowDown(packet{}, fall)
		r.send(3, packet{})
		equal(t, "error", r.Drain(t.Context()), nil)
		shows(t, "times", times(r.forwarded), "[20ms 40ms 60ms]")
	})
}

func TestARetryWaitsForOneNewUnit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order []int
		hooks := shaper.Hooks[int]{Forward: func(n int) { order = append(order, n) }, Key: func(int) []byte { return nil }}
		options := shaper.DriverOptions[int]{IsRetry: func(n int) bool { return n < 0 }}
		d := must(shaper.NewDriver(shaper.Config{Limits: limits("1/s"), Block: true}, hooks, options))
		d.HandleBatch([]int{1, -1, 2, 3, -2, 4})
		equal(t, "error", d.Drain(t.Context()), nil)
		shows(t, "order", order, "[1 -1 2 -2 3 4]")
	})
}
