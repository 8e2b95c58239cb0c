// Package sleep waits more precisely than a Go timer does.
package sleep

import (
	"context"
	"time"
)

// alarmMargin keeps the alarm behind the timer. The scheduler looks at its timers,
// polls, and then waits; an alarm between the first two would be used up unheeded.
const alarmMargin = 15 * time.Microsecond

// A Sleeper lets one goroutine at a time sleep, and others wake it.
type Sleeper struct {
	woken chan struct{}
	timer *time.Timer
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

// Sleep returns after d, or sooner. The caller looks at the clock and sleeps again.
func (s *Sleeper) Sleep(ctx context.Context, d time.Duration) {
	d = s.start(d)
	defer setAlarm(d + alarmMargin).release()
	s.await(ctx)
}

// SleepRoughly is a Sleep that may be a millisecond late, and takes no descriptor.
func (s *Sleeper) SleepRoughly(ctx context.Context, d time.Duration) {
	// Linux lets a long sleep overrun by a thousandth, or more under nice.
	if d > time.Second {
		d -= d / 100
	}
	s.start(d)
	s.await(ctx)
}

// start sets the timer, and says for how long.
func (s *Sleeper) start(d time.Duration) time.Duration {
	// A timer stands still while the machine is suspended, so look at the clock now and then.
	d = min(d, max(time.Minute, d/16))
	if s.timer == nil {
		s.timer = time.NewTimer(d)
	} else {
		s.timer.Reset(d)
	}
	return d
}

func (s *Sleeper) await(ctx context.Context) {
	select {
	case <-s.timer.C:
		return
	case <-s.woken:
	case <-ctx.Done():
	}
	s.timer.Stop()
}
