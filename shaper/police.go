package shaper

// police forwards or drops each unit at once.
func (s *Shaper[T]) police(batch []item[T], at instant) {
	s.mu.Lock()
	s.advance(at)
	s.keys.flows.warm(batch)
	now := s.now()
	for i := range batch {
		it := &batch[i]
		if s.limits.purse != nil {
			now = s.provide(it, now)
		}
		it.reason = s.judge(it, now)
		s.tally.receive(it.cost)
		s.tally.count(it.cost, it.reason)
	}
	s.mu.Unlock()
	s.announce(batch, now)
}

// policeRun cuts a run into what fits and what does not, on one clock reading.
func (s *Shaper[T]) policeRun(run T, cost Cost, at instant) {
	scratch := s.borrowScratch(0)
	pieces := *scratch
	s.mu.Lock()
	s.advance(at)
	now := s.now()
	s.tally.receive(cost)
	for more := true; more; {
		piece := item[T]{unit: run, cost: cost}
		if s.limits.purse != nil {
			now = s.provideForRun(run, cost, now)
		}
		room := s.limits.room(nowOrNever, now, now)
		spent := room.Units == 0 && cost.Units > 0 || room.Bytes == 0 && cost.Bytes > 0
		if !spent {
			piece.unit, run, piece.cost = s.cut(run, cost, room)
		}
		if piece.reason = s.judge(&piece, now); spent && piece.reason == ReasonOversize {
			piece.reason = s.blame(ReasonRate) // it is the run that is large, not its units
		}
		s.tally.count(piece.cost, piece.reason)
		pieces, cost, more = append(pieces, piece), cost.minus(piece.cost), piece.cost != cost
	}
	s.mu.Unlock()
	s.announce(pieces, now)
	*scratch = pieces
	s.returnScratch(scratch)
}

// judge charges a unit that cannot wait, or says why not.
func (s *Shaper[T]) judge(it *item[T], now instant) Reason {
	switch {
	case s.closed:
		return ReasonClosed
	case it.exempt:
		return ""
	case s.paused:
		return ReasonPaused
	}
	f := s.keys.find(it.key, now)
	switch due := s.admit(f, it.cost, nowOrNever, now, now); {
	case due == never:
		return ReasonOversize
	case due > now:
		return s.blame(ReasonRate)
	}
	it.flow = f
	return ""
}

// cut splits off as much of a run as room allows, and at least one unit.
func (s *Shaper[T]) cut(run T, cost, room Cost) (head, tail T, headCost Cost) {
	if cost.within(room) {
		return run, tail, cost
	}
	head, tail = s.hooks.Split(run, room)
	return head, tail, s.costOf(head)
}

// announce calls back for units that were judged at since.
func (s *Shaper[T]) announce(batch []item[T], since instant) {
	forwarded := false
	for i := range batch {
		if it := &batch[i]; it.reason == "" {
			s.hooks.Forward(it.unit)
			forwarded = true
		} else {
			s.hooks.Drop(it.unit, it.reason)
		}
	}
	if forwarded && s.hooks.Flush != nil {
		s.hooks.Flush()
		s.mu.Lock()
		s.settle(since, batch)
		s.mu.Unlock()
	}
}
