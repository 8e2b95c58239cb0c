package shaper

// byteQuantum is a flow's share of one round, where bytes are limited.
const byteQuantum = 1500

// release lets go of every queued unit whose time has come.
func (s *Shaper[T]) release(now instant) {
	q := &s.queue
	if q.wakeAt <= now && s.flowing(now) {
		from := max(q.wakeAt, now-catchUp)
		q.rouse(now)
		q.wakeAt = s.serveRound(from, now)
		if len(q.sleepers) > 0 {
			q.wakeAt = min(q.wakeAt, q.sleepers[0].rank)
		}
	}
	for s.expiry() <= now {
		s.evict(q.oldest.flow, ReasonDelay, now)
	}
	if !q.waiting() && (q.first != nil || len(q.sleepers) > 0) {
		q.clear()
	}
}

// serveRound is deficit round robin: a flow sends until it has used up its
// quantum, and what it overdraws comes out of the next. It returns when the
// limits on all units will let the round go on.
func (s *Shaper[T]) serveRound(from, now instant) instant {
	q := &s.queue
	measure, quantum := Units, int64(1)
	if s.limits.counts(Bytes) {
		measure, quantum = Bytes, byteQuantum
	}
	for q.first != nil {
		f, b := q.first, q.first.backlog
		if b.head == nil {
			q.retire(q.leave())
			continue
		}
		cost := b.head.cost
		at := s.keys.limitsOf(f).due(cost, s.patience, max(from, b.head.arrived), now)
		switch {
		case at > now:
			q.wakeBy(q.leave(), at)
			continue
		case b.next == nil:
			b.deficit = 0 // alone, it owes nobody
		case b.deficit < 0:
			b.deficit += quantum
			q.join(q.leave())
			continue
		}
		if at = s.limits.due(cost, s.patience, at, now); at > now {
			return at
		}
		if why := s.tooLate(b, at); why != "" {
			s.reject(s.dequeue(f), why)
			continue
		}
		if at = s.admit(f, cost, s.patience, at, now); at > now {
			return at
		}
		b.deficit -= max(1, cost.In(measure))
		it := s.dequeue(f)
		it.flow, s.delivery.lastDue = f, at
		s.accept(&it, at, now)
	}
	return never
}

// tooLate says why the first unit of b, which could leave at at, is dropped instead.
func (s *Shaper[T]) tooLate(b *backlog[T], at instant) Reason {
	switch delay := at - b.head.arrived; {
	case s.config.MaxDelay > 0 && delay > s.config.MaxDelay:
		return ReasonDelay
	case s.config.Policy == CoDel && b.codel.drops(delay, b.head.next == nil, at):
		return ReasonCoDel
	}
	return ""
}

// expiry is when the oldest unit will have waited too long.
func (s *Shaper[T]) expiry() instant {
	if s.config.MaxDelay == 0 || !s.queue.waiting() {
		return never
	}
	return plus(s.queue.oldest.arrived+1, s.config.MaxDelay)
}

// nextEvent is when release next has something to do.
func (s *Shaper[T]) nextEvent() instant {
	if s.paused {
		return s.expiry()
	}
	return min(s.queue.wakeAt, s.expiry())
}
