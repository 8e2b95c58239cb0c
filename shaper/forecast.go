package shaper

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// forecastLife is how long a forecast is used before it is worked out again,
// in case another process has changed a shared limit.
const forecastLife = 250 * time.Millisecond

// A forecast plays a [waitList] through in advance, to tell when a newcomer's turn
// will come without going through all the waiters for each.
type forecast struct {
	waiting       list.List        // the Cost of each waiter, in order
	after         algorithm.Limits // the limits once they have all passed; nil if not worked out
	started, last instant          // when it was worked out, and when the last waiter passes
}

func (f *forecast) invalidate() { f.after = nil }

// start works the forecast out from a copy of the limits as they are now.
func (f *forecast) start(copied algorithm.Limits, now instant) {
	f.after = copied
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

func (f *forecast) leave(entry *list.Element, passed bool) {
	f.waiting.Remove(entry)
	if !passed {
		f.invalidate()
	}
}

// waitFor is the Wait of a Limiter and of a Keyed. current returns the limits
// after each sleep, as they may have been replaced.
func (w *waitList) waitFor(ctx context.Context, current func() *credit.Set, n int) error {
	if n < 0 {
		return errors.New("cannot wait for a negative number")
	}
	c := limit.InAll(int64(n))
	if err := w.checkDeadline(ctx, current(), c); err != nil {
		return err
	}
	// Only a caller that has to wait joins the forecast.
	var entry *list.Element
	if w.len > 0 {
		entry = w.forecast.join(c, w.clock.now())
	}
	err := w.wait(ctx, func(from, now instant) instant {
		due := algorithm.Admit(current().Limits(), c, algorithm.Wait, from, now)
		if due > now && entry == nil {
			entry = w.forecast.join(c, now)
		}
		return due
	})
	if entry != nil {
		w.forecast.leave(entry, err == nil)
	}
	return err
}

// checkDeadline refuses c if its turn would come after the deadline of ctx.
// While a store is away, nobody knows when that is.
func (w *waitList) checkDeadline(ctx context.Context, set *credit.Set, c Cost) error {
	deadline, ok := ctx.Deadline()
	if !ok || ctx.Err() != nil || w.closed || set.Err() != nil {
		return nil
	}
	now := w.clock.now()
	if w.len == 0 && algorithm.Forecast(set.Estimate(now), c, now)-now <= time.Until(deadline) {
		return nil // which spares the usual wait a trip to the store
	}
	if wait := w.next(ctx, set, c, now); wait > time.Until(deadline) && set.Err() == nil && ctx.Err() == nil {
		return fmt.Errorf("the turn would come in %v: %w", wait.Round(time.Millisecond), context.DeadlineExceeded)
	}
	return nil
}

// next says how long it is from now until c would pass, behind those who wait.
func (w *waitList) next(ctx context.Context, set *credit.Set, c Cost, now instant) time.Duration {
	f := &w.forecast
	if f.waiting.Len() == 0 || f.after == nil || now-f.started > forecastLife {
		set.Reread(ctx)
		f.start(set.Estimate(w.clock.now()), now)
	}
	if f.waiting.Len() == 0 {
		return until(algorithm.Forecast(f.after, c, now), now)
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
