package shaper

import "context"

// startPump sees to it that the pump runs, and wakes in time, if there is work for it.
func (s *Shaper[T]) startPump() {
	d := &s.delivery
	switch {
	case s.config.CallerClock || !s.queue.waiting() && len(d.outbox) == 0 && !d.pumping:
	case !d.pumping:
		d.pumping = true
		go s.pump()
	case s.pumpDue() < d.pumpAt:
		d.pumpAt = 0
		s.sleeper.wake()
	}
}

// pump lets queued units out as they fall due. It lives only while some wait.
func (s *Shaper[T]) pump() {
	d := &s.delivery
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.queue.waiting() || len(d.outbox) > 0 {
		d.pumpAt = s.pumpDue()
		if wait := d.pumpAt - s.now(); wait > 0 {
			s.sleep(context.Background(), wait)
			continue
		}
		d.pumpAt = 0
		s.release(s.now())
		if d.busy {
			s.callBack(nil)
		} else {
			s.deliver()
		}
	}
	s.sleeper.rest()
	d.pumping = false
	s.notify()
}

func (s *Shaper[T]) pumpDue() instant {
	switch d := &s.delivery; {
	case d.busy:
		return s.expiry() // whoever is forwarding wakes the pump afterwards
	case len(d.outbox) > 0 || !s.queue.waiting():
		return 0
	default:
		return max(s.nextEvent(), d.lastDue+pace)
	}
}
