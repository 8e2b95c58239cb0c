package shaper

import "time"

// Advance moves a Shaper with [Config.CallerClock] on to t, never back. Queued
// units leave on the way, each at its own time. Any other Shaper ignores it.
func (s *Shaper[T]) Advance(t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(unixInstant(t))
}

// noTime stands for a time that the caller did not give.
const noTime instant = -1

func (s *Shaper[T]) advance(to instant) {
	if to == noTime || !s.config.CallerClock {
		return
	}
	if !s.born {
		s.callerTime = to
		s.start(to)
	}
	if s.queue.waiting() {
		s.runUntil(to)
	}
	s.callerTime = max(s.callerTime, to)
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
		return s.callerTime
	}
	return s.clock.now()
}

// runUntil plays out the queue's events up to and including end.
func (s *Shaper[T]) runUntil(end instant) {
	for s.queue.waiting() && s.nextEvent() <= end && !s.delivery.busy {
		s.callerTime = max(s.callerTime, s.nextEvent())
		s.release(s.callerTime)
		s.deliver()
	}
}
