package shaper_test

import (
	"strconv"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/throttle/throttle/shaper"
)

func BenchmarkAllow(b *testing.B) {
	b.Run("x-time-rate", func(b *testing.B) {
		l := rate.NewLimiter(1e9, 1e9)
		for b.Loop() {
			l.Allow()
		}
	})
	for _, a := range algorithms {
		b.Run(a, func(b *testing.B) {
			l := limiter("1000000000/s," + a)
			for b.Loop() {
				l.Allow()
			}
		})
	}
}

func BenchmarkKeyedAllow(b *testing.B) {
	keys := make([]string, 1<<17)
	for i := range keys {
		keys[i] = "client-" + strconv.Itoa(i)
	}
	b.Run("new keys", func(b *testing.B) {
		k := must(shaper.NewKeyed(limits("1000000/min,token")[0]))
		for i := 0; b.Loop(); i++ {
			k.Allow(strconv.Itoa(i))
		}
	})
	for name, limit := range map[string]string{"allowing": "1000000/min,token", "refusing": "5/min,token"} {
		b.Run(name, func(b *testing.B) {
			k := must(shaper.NewKeyed(limits(limit)[0]))
			for i := 0; b.Loop(); i++ {
				k.Allow(keys[i&(1<<17-1)])
			}
		})
	}
}

func BenchmarkHandle(b *testing.B) {
	s := must(shaper.NewTokenBucket(1e9, time.Second, func(int) {}, nil))
	for b.Loop() {
		s.Handle(1)
	}
}

// BenchmarkHandleQueued keeps a long queue full: one unit leaves for each that comes.
func BenchmarkHandleQueued(b *testing.B) {
	s := must(shaper.NewLeakyBucket(1e6, time.Second, func(int) {}, nil, shaper.CallerClock()))
	now := epoch
	for range 100_000 {
		s.HandleAt(now, 1)
	}
	for b.Loop() {
		now = now.Add(time.Microsecond)
		s.HandleAt(now, 1)
	}
}
