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

// A forecast plays a line through in advance, to tell when a newcomer's turn will come.
type forecast struct {
	waiting list.List        // the Cost of each waiter, in order
	after   algorithm.Limits // the limits once they have all passed; nil if not worked out
	last    instant          // when the last of them passes
}

func (f *forecast) invalidate() { f.after = nil }

// start works the forecast out from a copy of the limits as they are now.
func (f *forecast) start(snapshot algorithm.Limits, now instant) {
	f.after, f.last = snapshot, now
	for e := f.waiting.Front(); e != nil; e = e.Next() {
		f.pass(e.Value.(Cost), now)
	}
}

// turn says when c would pass, behind those who wait.
func (f *forecast) turn(c Cost, now instant) instant {
	return algorithm.Forecast(f.after, c, max(f.last, now))
}

func (f *forecast) pass(c Cost, now instant) {
	f.last = f.turn(c, now)
	f.after.Charge(c)
}

func (f *forecast) join(c Cost, now instant) *list.Element {
	if f.after != nil {
		f.pass(c, now)
	}
	return f.waiting.PushBack(c)
}

func (f *forecast) leave(place *list.Element, passed bool) {
	f.waiting.Remove(place)
	if !passed || f.waiting.Len() == 0 {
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
	f, now := &l.forecast, l.gate.Now()
	if f.after == nil || f.waiting.Len() == 0 {
		f.start(limits.Estimate(), now)
	}
	if f.turn(c, now)-now <= time.Until(deadline) {
		if f.waiting.Len() == 0 {
			f.invalidate() // c may pass at once, behind the forecast's back
		}
		return nil
	}
	// The estimate may be out of date, so ask again before refusing.
	if wait := l.next(limits, c, now); wait > time.Until(deadline) && limits.Err() == nil {
		return &DeadlineError{wait}
	}
	return nil
}

// next says how long it is from now until c would pass, behind those who wait.
func (l *line) next(limits waitable, c Cost, now instant) time.Duration {
	snapshot := limits.Snapshot()
	f := &l.forecast
	f.start(snapshot, now)
	defer f.invalidate() // turn has moved it on, for a cost that does not join
	return until(f.turn(c, now), now)
}

// until is the wait from now to due.
func until(due, now instant) time.Duration {
	if due == Never {
		return Never
	}
	return max(0, due-now)
}
