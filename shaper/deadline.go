package shaper

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A DeadlineError says that a wait was not begun, because its turn would come
// after its context's deadline. It matches [context.DeadlineExceeded].
type DeadlineError struct {
	Wait time.Duration // how long it would have taken
}

func (e *DeadlineError) Error() string {
	return fmt.Sprintf("the turn would come in %v, after the deadline", e.Wait.Round(time.Millisecond))
}

func (e *DeadlineError) Unwrap() error { return context.DeadlineExceeded }

// forecastLife is how long a forecast is used before it is worked out again,
// in case another process has changed a shared limit.
const forecastLife = 250 * time.Millisecond

// A forecast plays a line through in advance, to tell when a newcomer's turn
// will come without going through all the waiters for each.
type forecast struct {
	waiting       list.List        // the Cost of each waiter, in order
	after         algorithm.Limits // the limits once they have all passed; nil if not worked out
	started, last instant          // when it was worked out, and when the last waiter passes
}

func (f *forecast) invalidate() { f.after = nil }

// start works the forecast out from a copy of the limits as they are now.
func (f *forecast) start(snapshot algorithm.Limits, now instant) {
	f.after = snapshot
	f.started, f.last = now, now
	for e := f.waiting.Front(); e != nil; e = e.Next() {
		f.pass(e.Value.(Cost), now)
	}
}

func (f *forecast) pass(c Cost, now instant) {
	f.last = algorithm.Forecast(f.after, c, max(f.last, now))
	f.after.Charge(c)
}

func (f *forecast) join(c Cost, now instant) *list.Element {
	if f.waiting.Len() == 0 {
		f.invalidate() // others may have passed since it was worked out
	}
	if f.after != nil {
		f.pass(c, now)
	}
	return f.waiting.PushBack(c)
}

func (f *forecast) leave(place *list.Element, passed bool) {
	f.waiting.Remove(place)
	if !passed {
		f.invalidate()
	}
}

// waitable is the part of a [limitSet] that a line needs.
type waitable interface {
	Current() algorithm.Limits
	Snapshot() algorithm.Limits
	Estimate() algorithm.Limits
	Err() error
}

// waitFor is the Wait of a Limiter and of a Keyed.
func (l *line) waitFor(ctx context.Context, limits waitable, n int) error {
	if n < 0 {
		return errors.New("cannot wait for a negative number")
	}
	c := limit.InAll(int64(n))
	if err := l.checkDeadline(ctx, limits, c); err != nil {
		return err
	}
	// Only a caller that has to wait joins the forecast.
	var place *list.Element
	if l.waiters > 0 {
		place = l.forecast.join(c, l.gate.Now())
	}
	err := l.wait(ctx, func(from, now instant) instant {
		due := algorithm.Admit(limits.Current(), c, algorithm.Wait, from, now)
		if due > now && place == nil {
			place = l.forecast.join(c, now)
		}
		return due
	})
	if place != nil {
		l.forecast.leave(place, err == nil)
	}
	return err
}

// checkDeadline refuses c if its turn would come after the deadline of ctx.
// While a store is away, nobody knows when that is.
func (l *line) checkDeadline(ctx context.Context, limits waitable, c Cost) error {
	deadline, ok := ctx.Deadline()
	if !ok || ctx.Err() != nil || l.gate.closed || limits.Err() != nil {
		return nil
	}
	now := l.gate.Now()
	if l.waiters == 0 && algorithm.Forecast(limits.Estimate(), c, now)-now <= time.Until(deadline) {
		return nil // which spares the usual wait a trip to the store
	}
	if wait := l.next(limits, c, now); wait > time.Until(deadline) && limits.Err() == nil {
		return &DeadlineError{wait}
	}
	return nil
}

// next says how long it is from now until c would pass, behind those who wait.
func (l *line) next(limits waitable, c Cost, now instant) time.Duration {
	f := &l.forecast
	if f.waiting.Len() == 0 {
		return until(algorithm.Forecast(limits.Snapshot(), c, now), now)
	}
	if f.after == nil || now-f.started > forecastLife {
		f.start(limits.Snapshot(), now)
	}
	at := max(f.last, now)
	return until(f.after.Due(c, algorithm.Wait, at, at), now)
}

// until is the wait from now to due.
func until(due, now instant) time.Duration {
	if due == Never {
		return Never
	}
	return max(0, due-now)
}
