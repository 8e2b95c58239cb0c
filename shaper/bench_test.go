package shaper_test

import (
	"testing"

	"golang.org/x/time/rate"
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
