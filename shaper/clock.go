package shaper

import (
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
)

// An instant is a time, as the span since the Unix epoch.
type instant = algorithm.Instant

// suspendCheck is how often a clock asks whether the machine has been suspended.
const suspendCheck = time.Second

// A clock reads the wall clock once, to align windows with Unix time, and the
// monotonic clock from then on, so that no step of the wall clock matters. The
// monotonic clock stops during a suspend, so that time is added back.
type clock struct {
	base      time.Time
	start     instant              // base, as an instant
	suspended func() time.Duration // since boot
	atStart   time.Duration        // its value at base

	missed    atomic.Int64 // time spent suspended since base
	nextCheck atomic.Int64 // since base
}

func newClock() *clock {
	base := time.Now()
	return &clock{base: base, start: instant(base.UnixNano()), suspended: timeSuspended, atStart: timeSuspended()}
}

func (c *clock) now() instant {
	elapsed := time.Since(c.base)
	if int64(elapsed) >= c.nextCheck.Load() {
		c.checkSuspend(elapsed)
	}
	return c.start + elapsed + time.Duration(c.missed.Load())
}

func (c *clock) checkSuspend(elapsed time.Duration) {
	c.nextCheck.Store(int64(elapsed + suspendCheck))
	// The reading is the difference of two clocks, so a small change is noise.
	known := c.missed.Load()
	if missed := int64(c.suspended() - c.atStart); missed > known+int64(suspendCheck) {
		c.missed.CompareAndSwap(known, missed)
	}
}

// instantOf prefers the monotonic reading of t, if it has one.
func (c *clock) instantOf(t time.Time) instant {
	if hasMonotonic := t != t.Round(0); hasMonotonic {
		t = c.base.Add(t.Sub(c.base) + time.Duration(c.missed.Load()))
	}
	return algorithm.InstantOf(t)
}
