package shaper

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/sleep"
)

// ErrClosed is returned to those who wait on a closed [Limiter] or [Keyed].
var ErrClosed = errors.New("the limiter is closed")

// A waitList is the goroutines that wait for one set of limits. They are served in
// order, and only the first sleeps. Nothing is charged until it can pass, so a
// cancelled wait has nothing to give back and a new rate applies at once.
type waitList struct {
	mu     *sync.Mutex // its owner's
	clock  *clock
	closed bool // every wait ends with [ErrClosed], once it is woken

	len      int
	first    chan struct{} // held by the first waiter; channels serve in order
	forecast forecast

	sleeper      sleep.Sleeper
	preciseBelow time.Duration // a longer sleep may be a millisecond late
	onThread     bool          // see frontend.Options.ThreadSleep
	wakesAt      instant       // 0 while nobody sleeps
	woke         instant       // when the last sleep that ran its course was to end

	// The last waiter could have passed at due, and was let go at left.
	due, left instant
}

func newWaitList(mu *sync.Mutex, clock *clock) *waitList {
	// Precision takes a descriptor and a second wake-up, and shows only in short gaps.
	return &waitList{mu: mu, clock: clock, first: make(chan struct{}, 1), sleeper: sleep.New(), preciseBelow: 10 * time.Millisecond}
}

// wait calls try until it returns an instant that has come, sleeping until each
// one that has not. The lock is held, except while waiting. try is told the present,
// and from when its caller could have passed if nothing had woken late.
func (w *waitList) wait(ctx context.Context, try func(from, now instant) instant) error {
	now := w.clock.now()
	from := now - w.oversleep(now)
	isFirst := false
	defer func() {
		if isFirst {
			w.len--
			<-w.first
		}
	}()
	for ; ; now = w.clock.now() {
		if w.closed {
			return ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if !isFirst && w.len > 0 {
			isFirst = w.join(ctx)
			continue
		}
		due := try(max(from, now-algorithm.CatchUp), now)
		if due <= now {
			w.due, w.left = due, now
			return nil
		}
		if !isFirst {
			isFirst = w.join(ctx)
		}
		w.sleep(ctx, due)
		from = min(due, w.clock.now())
	}
}

// oversleep is how late the last waiter was let go, if that was a moment ago.
// The next is credited with it, so that timer delay does not lower the rate.
func (w *waitList) oversleep(now instant) time.Duration {
	if now-w.left > algorithm.CatchUp {
		return 0
	}
	return w.left - w.due
}

// join waits to be first, and reports false if ctx ends before that.
func (w *waitList) join(ctx context.Context) (isFirst bool) {
	if w.len++; w.len == 1 {
		w.first <- struct{}{}
		return true
	}
	w.mu.Unlock()
	select {
	case w.first <- struct{}{}:
		isFirst = true
	case <-ctx.Done():
	}
	w.mu.Lock()
	if !isFirst {
		w.len--
	}
	return isFirst
}

// sleep returns at due, or sooner if it is woken. A list wakes by itself once a
// step at most, and what has fallen due meanwhile leaves together.
func (w *waitList) sleep(ctx context.Context, due instant) {
	until := max(due, w.woke+algorithm.StepTime)
	w.wakesAt = until
	w.mu.Unlock()
	d := until - w.clock.now()
	if w.onThread && d > 0 && d <= algorithm.StepTime {
		sleep.OnThread(d)
		d = until - w.clock.now()
	}
	switch {
	case d >= w.preciseBelow:
		w.sleeper.SleepRoughly(ctx, d)
	case d > 0:
		w.sleeper.Sleep(ctx, d)
	}
	w.mu.Lock()
	w.wakesAt = 0
	if w.clock.now() >= until {
		w.woke = until
	}
}

// wakeBy wakes the first waiter if it would sleep past due.
func (w *waitList) wakeBy(due instant) {
	if max(due, w.woke+algorithm.StepTime) < w.wakesAt || due == 0 && w.wakesAt != 0 {
		w.wakesAt = 0
		w.sleeper.Wake()
	}
}

// wake has the first waiter judged anew, because the limits have changed.
func (w *waitList) wake() {
	w.forecast.invalidate()
	w.sleeper.Wake()
}
