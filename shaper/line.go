package shaper

import (
	"context"
	"errors"
	"time"

	"github.com/throttle/throttle/shaper/driver/sleep"
	"github.com/throttle/throttle/shaper/internal/algorithm"
)

// ErrClosed is returned to those who wait on a closed [Limiter] or [Keyed].
var ErrClosed = errors.New("the limiter is closed")

// A line is the goroutines that wait for one set of limits. They are served in
// order, and only the first sleeps. Nothing is charged until it can pass, so a
// cancelled wait has nothing to give back and a new rate applies at once.
type line struct {
	gate        *gate
	waiters     int
	turn        chan struct{} // held by the first in line; channels serve in order
	sleeper     sleep.Sleeper
	threadSleep bool // see [DriverOptions]
	forecast    forecast

	// The last waiter could have passed at due, and was let go at left.
	due, left instant
}

func newLine(g *gate) *line {
	return &line{gate: g, turn: make(chan struct{}, 1), sleeper: sleep.New()}
}

// wait calls admit until it returns an instant that has come, sleeping until
// each one that has not. The lock is held, except while waiting.
func (l *line) wait(ctx context.Context, admit func(from, now instant) instant) error {
	g := l.gate
	now := g.Now()
	from := now - l.oversleep(now)
	first := false
	defer func() {
		if first {
			l.leave()
		}
	}()
	for ; ; now = g.Now() {
		if g.closed {
			return ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		due := Never
		if !g.paused && (first || l.waiters == 0) {
			due = admit(max(from, now-algorithm.CatchUp), now)
		}
		switch {
		case due <= now:
			l.due, l.left = due, now
			return nil
		case first:
			l.sleep(ctx, due, due-now)
			from = min(due, g.Now())
		default:
			first = l.join(ctx)
		}
	}
}

// oversleep is how late the last waiter was let go, if that was a moment ago.
// The next is credited with it, so that timer delay does not lower the rate.
func (l *line) oversleep(now instant) time.Duration {
	if now-l.left > algorithm.CatchUp {
		return 0
	}
	return l.left - l.due
}

// join waits to be first, and reports false if ctx ends before that.
func (l *line) join(ctx context.Context) (first bool) {
	l.waiters++
	l.gate.Unlock()
	select {
	case l.turn <- struct{}{}:
		first = true
	case <-ctx.Done():
	}
	l.gate.Lock()
	if !first {
		l.waiters--
	}
	return first
}

func (l *line) leave() {
	l.sleeper.Stop()
	l.waiters--
	<-l.turn
}

// sleep returns at due, which is d from now, or sooner if it is woken.
func (l *line) sleep(ctx context.Context, due instant, d time.Duration) {
	l.gate.Unlock()
	defer l.gate.Lock()
	if l.threadSleep && d <= algorithm.StepTime {
		sleep.OnThread(d)
		d = due - l.gate.Now()
	}
	if d > 0 {
		l.sleeper.Sleep(ctx, d)
	}
}

// wake has the first in line judged anew, because the limits have changed.
func (l *line) wake() {
	l.forecast.invalidate()
	l.sleeper.Wake()
}
