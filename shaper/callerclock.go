package shaper

import (
	"errors"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
)

// callerTime is the clock of a Shaper with [Config.CallerClock].
type callerTime struct {
	now     instant
	started bool // the limits have their starting state
}

// noTime stands for a time that the caller did not give.
const noTime instant = -1

// Advance moves a Shaper with [Config.CallerClock] on to t, never back. Queued
// units leave on the way, each at its own time. Any other Shaper refuses.
func (s *Shaper[T]) Advance(t time.Time) error {
	if !s.config.CallerClock {
		return errors.New("only a Shaper with CallerClock can be told the time")
	}
	s.enter()
	defer s.leave()
	s.advance(algorithm.InstantOf(t))
	return nil
}

// Now is the Shaper's time. On the caller's clock, inside a callback, that is
// when the unit left or was dropped.
func (s *Shaper[T]) Now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Unix(0, int64(s.now()))
}

func (s *Shaper[T]) now() instant {
	if s.config.CallerClock {
		return s.time.now
	}
	return s.clock.now()
}

// takesTimes reports whether a unit can be judged at a time that its caller gives.
// Waiting and a store go by the real clock.
func (s *Shaper[T]) takesTimes() bool {
	return s.config.CallerClock || s.excess == dropped && s.config.Sharing.Store == nil
}

// advance returns the time at which to judge a unit that came at at.
func (s *Shaper[T]) advance(at instant) instant {
	t := &s.time
	switch {
	case !s.config.CallerClock:
		return at
	case !t.started:
		t.now, t.started = at, true
		s.restart()
	case at >= t.now && s.excess == queued:
		s.deliver() // earlier units of this batch leave at their own time
		s.runUntil(at)
	}
	t.now = max(t.now, at)
	return t.now
}

// runUntil plays out the queue's events up to and including end.
func (s *Shaper[T]) runUntil(end instant) {
	for s.queue.Waiting() && s.nextEvent() <= end && !s.outbox.forwarding {
		s.time.now = max(s.time.now, s.nextEvent())
		s.release(s.time.now)
		s.deliver()
	}
}
