package shaper

import "context"

// The pump is the goroutine that lets queued units out as they fall due. It runs only while some wait.

func (s *Shaper[T]) pumpHasWork() bool {
	return len(s.outbox.passed) > 0 || s.queue.Waiting() && !s.closed
}

// startPump starts the pump if there is work for it, or wakes it if it would sleep too long.
func (s *Shaper[T]) startPump() {
	switch {
	case s.pumping:
		s.waiters.wakeBy(s.pumpDue())
	case s.pumpHasWork() && !s.config.CallerClock:
		s.pumping = true
		go s.pump()
	}
}

func (s *Shaper[T]) pump() {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := func(_, _ instant) instant { return s.pumpDue() }
	for s.pumpHasWork() {
		_ = s.waiters.wait(context.Background(), due) // the list is closed only for blocked callers
		s.release(s.now())
		s.deliver()
	}
	s.pumping = false
	s.activity.changed.Broadcast()
}

// pumpDue is when the pump next has something to do, or 0 for at once.
func (s *Shaper[T]) pumpDue() instant {
	switch {
	case s.outbox.forwarding:
		return s.queue.NextExpiry() // whoever is forwarding wakes the pump afterwards
	case len(s.outbox.passed) > 0 || !s.pumpHasWork():
		return 0
	}
	return s.nextEvent()
}
