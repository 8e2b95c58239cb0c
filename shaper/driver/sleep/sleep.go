// Package sleep waits more precisely than a Go timer does.
package sleep

import (
	"context"
	"time"
)

// timerSlack is how late a Go timer may be on an idle system.
const timerSlack = 2 * time.Millisecond

// alarmMargin keeps the alarm behind the timer. The scheduler looks at its timers,
// polls, and then waits; an alarm between the first two would be used up unheeded.
const alarmMargin = 15 * time.Microsecond

// A Sleeper lets one goroutine at a time sleep precisely, and others wake it.
type Sleeper struct {
	woken chan struct{}
	timer *time.Timer
	alarm alarm
}

// New returns a Sleeper. It holds nothing while nobody sleeps.
func New() Sleeper { return Sleeper{woken: make(chan struct{}, 1)} }

// Wake ends the current sleep or, if there is none, the next.
func (s *Sleeper) Wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// Sleep returns after d, or sooner. The caller looks at the clock and sleeps
// again, and calls Stop when it has done.
func (s *Sleeper) Sleep(ctx context.Context, d time.Duration) {
	precise := d <= 2*timerSlack
	if !precise {
		// Only the last stretch needs an alarm, and its descriptor. Linux
		// lets a long sleep overrun by a thousandth, or more under nice.
		s.alarm.close()
		d -= max(timerSlack, d/100)
		// A timer stands still while the machine is suspended, so look at the
		// clock now and then.
		d = min(d, max(time.Minute, d/16))
	}
	if s.timer == nil {
		s.timer = time.NewTimer(d)
	} else {
		s.timer.Reset(d)
	}
	if precise {
		s.alarm.set(d + alarmMargin)
	}
	select {
	case <-s.timer.C:
	case <-s.woken:
	case <-ctx.Done():
	}
}

// Stop releases the timer and the alarm until the next Sleep.
func (s *Sleeper) Stop() {
	if s.timer != nil {
		s.timer.Stop()
	}
	s.alarm.close()
}
