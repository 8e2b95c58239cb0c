package shaper

import (
	"context"
	"errors"
	"time"

	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// closeGrace bounds the wait of Close for a callback, which may be stalled, or
// be the one that called Close.
const closeGrace = 500 * time.Millisecond

// Update replaces [Config.Limits] and wakes what waits. The algorithm and burst
// that were chosen stay, unless the new limit names its own. A window keeps its
// counts; a bucket keeps its level, capped at the new burst, or its debt.
// Whether units can wait stays as it was at the start.
func (s *Shaper[T]) Update(limits ...Limit) error {
	if len(limits) == 0 {
		return limit.ErrNone
	}
	if err := s.hooks.canMeasure(limits); err != nil {
		return err
	}
	s.gate.Lock()
	defer s.gate.Unlock()
	filled := s.settings.Fill(limits)
	if s.sharedKeys != nil {
		if err := s.updateSharedKeys(filled); err != nil {
			return err
		}
	} else if s.keyed() {
		rules, err := s.defaults().rules(filled)
		if err != nil {
			return err
		}
		s.keys.Update(rules, s.now())
	} else if err := s.limits.Update(filled, s.now()); err != nil {
		return err
	}
	s.settings.Remember(filled)
	s.limitsChanged()
	s.wakeAll()
	return nil
}

// Reset returns the limits to their starting state, full or empty. Queued
// units stay. On the caller's clock, if none are, the time starts anew too.
func (s *Shaper[T]) Reset() {
	s.gate.Lock()
	defer s.gate.Unlock()
	s.restart()
	s.time.started = s.queue.Waiting()
	s.wakeAll()
}

func (s *Shaper[T]) restart() {
	s.limits.Reset(s.now())
	s.keys.Reset(s.config.StartEmpty, s.now())
}

// Pause holds back every unit but the exempt ones until Resume. Those that
// cannot wait are dropped.
func (s *Shaper[T]) Pause() { s.setPaused(true) }

// Resume ends a pause.
func (s *Shaper[T]) Resume() { s.setPaused(false) }

func (s *Shaper[T]) setPaused(paused bool) {
	s.gate.Lock()
	defer s.gate.Unlock()
	s.gate.paused = paused
	s.wakeAll()
}

// wakeAll has everything that waits judged anew.
func (s *Shaper[T]) wakeAll() {
	s.queue.WakeAll(s.now())
	s.line.wake()
}

// Drain lets what waits out at the rate, and returns once every unit has been
// through its callback, or with the error of ctx. On the caller's clock it
// moves the time on as far as that takes. A callback must not call it.
func (s *Shaper[T]) Drain(ctx context.Context) error {
	s.gate.Lock()
	defer s.gate.Unlock()
	if s.config.CallerClock {
		s.runUntil(Never - 2) // a unit that will never fit is scheduled at Never - 1
		if s.queue.Waiting() {
			return errors.New("the queue never empties: the shaper is paused, or its rate too low")
		}
	}
	if !s.activity.waitUntil(ctx, &s.gate, s.idle) {
		return ctx.Err()
	}
	return nil
}

// idle reports whether every unit received has been through its callback.
func (s *Shaper[T]) idle() bool {
	return !s.queue.Waiting() && s.outbox.size == 0 && s.activity.callers == 0 && !s.pump.running
}

var errCallbackRunning = errors.New("closed, but a callback has not returned: it is stalled, or it called Close")

// Close drops what waits, with [ReasonClosed], and everything that comes later.
// It calls Drop for all that waits, however long that takes. Then it waits for
// the callbacks on other goroutines, those of another Close included, and
// returns an error if they make no progress for half a second.
func (s *Shaper[T]) Close() error {
	s.gate.Lock()
	defer s.gate.Unlock()
	defer s.limits.Close()
	if !s.gate.closed {
		s.gate.closed = true
		s.outbox.closing = true
		s.line.wake()
		// Units that have passed are older than those that wait, so they go first.
		written := s.awaitFor(max(closeGrace, s.driver.CloseWait), func() bool { return s.outbox.size == 0 })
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
	return s.activity.waitUntil(ctx, &s.gate, done)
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
		s.activity.notify()
	}()
	for s.queue.Waiting() {
		s.queue.DropFirst(fairqueue.Closed)
		s.reportDrops()
	}
}
