package shaper

import (
	"context"

	"github.com/throttle/throttle/shaper/internal/algorithm"
)

// pump is the state of the goroutine that lets queued units out as they fall
// due. It runs only while some wait.
type pump struct {
	running bool
	wakesAt instant // 0 while it is awake
}

func (s *Shaper[T]) pumpHasWork() bool {
	return len(s.outbox.passed) > 0 || s.queue.Waiting() && !s.gate.closed
}

// startPump starts the pump if there is work for it, or wakes it if it would sleep too long.
func (s *Shaper[T]) startPump() {
	switch p := &s.pump; {
	case s.config.CallerClock || !p.running && !s.pumpHasWork():
	case !p.running:
		p.running = true
		go s.runPump()
	case s.pumpDue() < p.wakesAt:
		p.wakesAt = 0
		s.line.sleeper.Wake()
	}
}

func (s *Shaper[T]) runPump() {
	p := &s.pump
	s.gate.Lock()
	defer s.gate.Unlock()
	for s.pumpHasWork() {
		p.wakesAt = s.pumpDue()
		if wait := p.wakesAt - s.now(); wait > 0 {
			s.line.sleep(context.Background(), p.wakesAt, wait)
			continue
		}
		p.wakesAt = 0
		s.release(s.now())
		s.deliver()
	}
	s.line.sleeper.Stop()
	p.running = false
	s.activity.notify()
}

// pumpDue is when the pump next has something to do, or 0 for at once.
func (s *Shaper[T]) pumpDue() instant {
	switch {
	case s.outbox.forwarding:
		return s.queue.NextExpiry() // whoever is forwarding wakes the pump afterwards
	case len(s.outbox.passed) > 0 || !s.pumpHasWork():
		return 0
	}
	// Sleep a step at least: what falls due within it leaves together.
	return max(s.nextEvent(), s.queue.LastDue()+algorithm.StepTime)
}
