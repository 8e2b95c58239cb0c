package shaper

import (
	"context"
	"time"
)

// timerSlack is how late a Go timer may be on an idle system.
const timerSlack = 2 * time.Millisecond

// A sleeper lets one goroutine at a time sleep precisely, and others wake it.
type sleeper struct {
	woken chan struct{}
	timer *time.Timer
	alarm alarm
}

func newSleeper() sleeper { return sleeper{woken: make(chan struct{}, 1)} }

// wake ends the current sleep or, if there is none, the next.
func (s *sleeper) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// sleep returns after d, or sooner. The caller looks at the clock and sleeps
// again, and calls rest when it has done.
func (s *sleeper) sleep(ctx context.Context, d time.Duration) {
	precise := d <= 2*timerSlack
	if !precise {
		// Only the last stretch needs an alarm, and its descriptor. Linux
		// lets a long sleep overrun by a thousandth, or more under nice.
		s.alarm.close()
		d -= max(timerSlack, d/100)
	}
	if s.timer == nil {
		s.timer = time.NewTimer(d)
	} else {
		s.timer.Reset(d)
	}
	if precise {
		s.alarm.set(d)
	}
	select {
	case <-s.timer.C:
	case <-s.woken:
	case <-ctx.Done():
	}
}

func (s *sleeper) rest() {
	if s.timer != nil {
		s.timer.Stop()
	}
	s.alarm.close()
}
