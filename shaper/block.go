package shaper

import "context"

// block keeps its caller until all of a unit or run has been forwarded, or the
// Shaper is closed.
func (s *Shaper[T]) block(run T, cost Cost) {
	s.mu.Lock()
	s.tally.receive(cost)
	s.delivery.callers++
	for more := true; more; {
		head, tail, headCost := run, run, cost
		err := s.await(context.Background(), func(from, now instant) instant {
			if s.hooks.Split == nil {
				return s.limits.admit(nil, cost, willWait, from, now)
			}
			// Cut anew after each sleep: there is more room, or a new rate.
			head, tail, headCost = s.cut(run, cost, s.limits.room(inSteps, from, now))
			return s.limits.admit(nil, headCost, inSteps, from, now)
		})
		if err != nil {
			s.tally.count(cost, ReasonClosed)
			s.mu.Unlock()
			s.hooks.Drop(run, ReasonClosed)
			s.mu.Lock()
			break
		}
		s.tally.count(headCost, "")
		s.forwardHead(head, headCost)
		run, cost, more = tail, cost.minus(headCost), headCost != cost
	}
	s.delivery.callers--
	s.notify()
	s.mu.Unlock()
}

// forwardHead lets go of the lock for the callbacks.
func (s *Shaper[T]) forwardHead(head T, cost Cost) {
	since := s.left
	s.mu.Unlock()
	s.hooks.Forward(head)
	if s.hooks.Flush == nil {
		s.mu.Lock()
		return
	}
	s.hooks.Flush()
	s.mu.Lock()
	s.left = s.clock.now() // a slow write is caught up like a late wake-up
	s.limits.settle(cost, since, s.left)
}
