package shaper

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper/internal/fairqueue"
)

// closeGrace bounds the wait of Close for a callback, which may be stalled, or
// be the one that called Close.
const closeGrace = 500 * time.Millisecond

// activity lets Drain and Close wait for the goroutines that are inside a Shaper.
type activity struct {
	callers int       // goroutines that hold units: in Handle, or in a callback
	changed sync.Cond // follows whatever waitUntil may be waiting for

	// stalled says that a Close has waited in vain. No later one waits, as a Drop
	// callback may call Close for each unit of the queue.
	stalled bool
}

// enter takes the lock for a goroutine that holds units. It must defer leave.
func (s *Shaper[T]) enter() {
	s.mu.Lock()
	s.activity.callers++
}

func (s *Shaper[T]) leave() {
	s.activity.callers--
	s.activity.changed.Broadcast()
	s.mu.Unlock()
}

// waitUntil waits, without the lock, for a change that makes done true. It
// reports false if ctx ends first.
func (s *Shaper[T]) waitUntil(ctx context.Context, done func() bool) bool {
	defer context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.activity.changed.Broadcast()
	})()
	for !done() {
		if ctx.Err() != nil {
			return false
		}
		s.activity.changed.Wait()
	}
	return true
}

// Drain lets what waits out at the rate, and returns once every unit has been
// through its callback, or with the error of ctx. On the caller's clock it
// moves the time on as far as that takes. A callback must not call it.
func (s *Shaper[T]) Drain(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config.CallerClock {
		s.runUntil(Never - 2) // a unit that will never fit is scheduled at Never - 1
		if s.queue.Waiting() {
			return errors.New("the queue never empties: the shaper is paused, or its rate too low")
		}
	}
	if !s.waitUntil(ctx, s.idle) {
		return ctx.Err()
	}
	return nil
}

// idle reports whether every unit received has been through its callback.
func (s *Shaper[T]) idle() bool {
	return !s.queue.Waiting() && s.outbox.size == 0 && s.activity.callers == 0 && !s.pumping
}

var errCallbackRunning = errors.New("closed, but a callback has not returned: it is stalled, or it called Close")

// Close drops what waits, with [ReasonClosed], and everything that comes later.
// It calls Drop for all that waits, however long that takes. Then it waits for
// the callbacks on other goroutines, those of another Close included, and
// returns an error if they make no progress for half a second.
func (s *Shaper[T]) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.source.Close()
	if !s.closed {
		s.closed = true
		s.outbox.closing = true
		s.waiters.closed = s.excess == blocked // the pump still has to deliver what has passed
		s.waiters.wake()
		// Units that have passed are older than those that wait, so they go first.
		written := s.awaitFor(max(closeGrace, s.options.CloseWait), func() bool { return s.outbox.size == 0 })
		s.activity.stalled = !written
		s.dropQueue()
	}
	for !s.idle() {
		if s.activity.stalled {
			return errCallbackRunning
		}
		if queued := s.queue.Size(); !s.awaitFor(closeGrace, s.idle) && s.queue.Size() == queued {
			s.activity.stalled = true
		}
	}
	return nil
}

func (s *Shaper[T]) awaitFor(longest time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(context.Background(), longest)
	defer cancel()
	return s.waitUntil(ctx, done)
}

// dropQueue drops what waits, in order of arrival. It goes unit by unit, so
// that another Close can tell a slow Drop from a stalled one.
func (s *Shaper[T]) dropQueue() {
	s.activity.callers++
	defer func() {
		s.activity.callers--
		if s.queue.Waiting() { // a callback has panicked
			s.dropQueue()
		}
		s.outbox.closing = false
		s.activity.changed.Broadcast()
	}()
	for s.queue.Waiting() {
		s.queue.DropFirst(fairqueue.Closed)
		s.reportDrops()
	}
}
