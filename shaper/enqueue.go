package shaper

import "context"

// enqueue forwards the units that fit now, and queues or drops the others.
func (s *Shaper[T]) enqueue(batch []item[T], at instant) {
	s.mu.Lock()
	s.advance(at)
	s.keys.flows.warm(batch)
	s.delivery.callers++
	if s.config.Async && !s.config.CallerClock {
		s.yieldToOutput()
	}
	now := s.now()
	for i := range batch {
		it := &batch[i]
		it.footprint = s.footprintOf(it)
		s.tally.receive(it.cost)
		if s.config.Block && !s.hasMemory(it.footprint) {
			s.waitForMemory(it.footprint, it.exempt)
			now = s.now()
		}
		if s.limits.purse != nil && !s.config.Block {
			now = s.provide(it, now)
		}
		if s.nextEvent() <= now {
			s.release(now)
		}
		s.offer(it, now)
	}
	s.release(now)
	s.handOver()
	s.delivery.callers--
	s.notify()
	s.mu.Unlock()
}

// waitForMemory blocks a caller while the queues are full. An exempt unit
// needs no place in them, and waits only for a stalled output.
func (s *Shaper[T]) waitForMemory(footprint int64, exempt bool) {
	s.handOver()
	s.waitUntil(context.Background(), func() bool {
		return s.closed || s.hasMemory(footprint) || exempt && s.delivery.footprint == 0
	})
}

func (s *Shaper[T]) offer(it *item[T], now instant) {
	switch {
	case s.closed:
		s.reject(*it, ReasonClosed)
		return
	case it.exempt:
		s.offerExempt(it, now)
		return
	}
	q, f := &s.queue, s.keys.find(it.key, now)
	nobodyAhead := f.length() == 0 && q.first == nil
	if nobodyAhead && s.flowing(now) && s.admit(f, it.cost, s.patience, now, now) <= now {
		it.flow = f
		s.accept(s.keepIfLater(it), now, now)
		return
	}
	if !s.makeRoom(f, it.cost, it.footprint, now) {
		s.reject(*it, ReasonQueue)
		return
	}
	wasEmpty := f.length() == 0
	it.unit = s.keep(it.unit)
	q.push(f, it, now)
	s.keys.noteQueued(f, it.key, 1)
	if wasEmpty {
		s.reschedule(f, now)
	}
}

// offerExempt forwards a unit unless the output has stalled and memory is full
// of nothing but such units.
func (s *Shaper[T]) offerExempt(it *item[T], now instant) {
	for !s.config.Block && !s.hasMemory(it.footprint) {
		if !s.queue.waiting() {
			s.reject(*it, ReasonQueue)
			return
		}
		s.evict(s.queue.longest(), ReasonQueue, now)
	}
	s.accept(s.keepIfLater(it), now, now)
}

// makeRoom drops what the policy says should make way for cost in f, and
// reports false if that is the newcomer.
func (s *Shaper[T]) makeRoom(f *flow[T], cost Cost, footprint int64, now instant) bool {
	for q := &s.queue; !s.config.Block && (!q.hasRoom(f, cost) || !s.hasMemory(footprint)); {
		loser := f
		if q.hasRoom(f, cost) {
			if !q.waiting() {
				return false
			}
			if longest := q.longest(); longest.length() > f.length() {
				loser = longest
			}
		}
		if loser == f && s.config.Policy != Oldest {
			return false
		}
		s.evict(loser, ReasonQueue, now)
	}
	return true
}

// hasMemory reports whether all queues together, and the units that are on
// their way out, leave room for one more.
func (s *Shaper[T]) hasMemory(footprint int64) bool {
	held := s.queue.footprint + s.delivery.footprint
	return held == 0 || plus(held, footprint) <= s.queue.memory
}

func (s *Shaper[T]) dequeue(f *flow[T]) item[T] {
	it := s.queue.pop(f)
	s.keys.noteQueued(f, it.key, -1)
	return it
}

// evict drops the first unit of f.
func (s *Shaper[T]) evict(f *flow[T], why Reason, now instant) {
	s.reject(s.dequeue(f), why)
	if f.length() > 0 {
		s.reschedule(f, now)
	}
}

// reschedule follows a change of the first unit of f, which may fit sooner.
func (s *Shaper[T]) reschedule(f *flow[T], now instant) {
	s.queue.wakeBy(f, s.keys.limitsOf(f).due(f.backlog.head.cost, s.patience, now, now))
	if s.queue.first == f {
		s.queue.wakeAt = min(s.queue.wakeAt, now)
	}
}

func (s *Shaper[T]) keep(unit T) T {
	if s.hooks.Keep == nil {
		return unit
	}
	return s.hooks.Keep(unit)
}

// keepIfLater spares the copy if this caller will deliver the unit itself.
func (s *Shaper[T]) keepIfLater(it *item[T]) *item[T] {
	if !s.callerDelivers() {
		it.unit = s.keep(it.unit)
	}
	return it
}
