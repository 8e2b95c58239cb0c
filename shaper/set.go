package shaper

import "slices"

// A set is several limits on one stream. It charges a cost to all or to none.
// Like a meter it is plain: it has no lock, and is handed the time.
type set struct {
	rules  []rule
	states []state
	purse  *purse // if the set is shared, this decides in place of states
}

func newSet(limits []Limit, textbook bool) set {
	var s set
	for _, l := range limits {
		if !l.IsUnlimited() {
			s.rules = append(s.rules, newRule(l, textbook))
		}
	}
	s.states = make([]state, len(s.rules))
	return s
}

// due returns the first instant, from from on, at which c fits. It spends nothing.
func (s *set) due(c Cost, p patience, from, now instant) instant {
	if s.purse != nil {
		return s.purse.due(c, p, from, now)
	}
	due := from
	for i := range s.rules {
		r, st := &s.rules[i], &s.states[i]
		load, n := r.advance(st, r.clock(from, now)), c.In(r.Measure)
		if level := r.level(n, p); load > level && n > 0 {
			switch {
			case level < 0:
				return never
			case p == nowOrNever:
				due = now + 1 // nobody waits, so spare the arithmetic
			default:
				due = max(due, r.fallsTo(st, level))
			}
		}
	}
	return due
}

// charge spends c, at the instant that s has been advanced to.
func (s *set) charge(c Cost) {
	if s.purse != nil {
		s.purse.charge(c)
		return
	}
	for i := range s.rules {
		if r := &s.rules[i]; c.In(r.Measure) > 0 {
			r.charge(&s.states[i], c.In(r.Measure))
		}
	}
}

// admit is the one decision: it charges c to s and to also, which may be nil,
// if it fits both between from and now. It returns when c fits, so a result
// after now is a refusal.
func (s *set) admit(also *set, c Cost, p patience, from, now instant) instant {
	due := s.due(c, p, from, now)
	if also != nil && (due <= now || also.purse == nil) { // lease nothing for a refused unit
		due = max(due, also.due(c, p, from, now))
	}
	switch {
	case due > now:
		return due
	case due > from:
		return s.admit(also, c, p, due, now)
	}
	s.charge(c)
	if also != nil {
		also.charge(c)
	}
	return due
}

// room is how much fits. For a run that waits it is at least one step.
func (s *set) room(p patience, from, now instant) Cost {
	if s.purse != nil {
		return s.purse.room(p, from, now)
	}
	room := boundless
	for i := range s.rules {
		r := &s.rules[i]
		n := max(0, r.holds(p)-r.advance(&s.states[i], r.clock(from, now)))
		if p == inSteps {
			n = max(n, r.step)
		}
		room = room.with(r.Measure, min(n, room.In(r.Measure)))
	}
	return room
}

func (s *set) capacity() Cost {
	most := boundless
	for _, r := range s.rules {
		most = most.with(r.Measure, min(r.capacity, most.In(r.Measure)))
	}
	return most
}

func (s *set) counts(m Measure) bool {
	return slices.ContainsFunc(s.rules, func(r rule) bool { return r.Measure == m })
}

// restsAt says when s will be as good as new.
func (s *set) restsAt() (at instant) {
	for i := range s.rules {
		at = max(at, s.rules[i].fallsTo(&s.states[i], 0))
	}
	return at
}

// settle makes c, charged at since, count as if it had left now. Time spent
// on a stalled output must not earn a second burst.
func (s *set) settle(c Cost, since, now instant) {
	if s.purse != nil {
		s.purse.settle(c, since, now)
		return
	}
	for i := range s.rules {
		if r := &s.rules[i]; c.In(r.Measure) > 0 {
			r.settle(&s.states[i], c.In(r.Measure), since, now)
		}
	}
}

// reset returns s to its starting state.
func (s *set) reset(empty bool, now instant) {
	clear(s.states)
	if !empty {
		return
	}
	for i := range s.rules {
		r, st := &s.rules[i], &s.states[i]
		r.advance(st, now)
		r.charge(st, r.capacity)
	}
}

// clone lets a question be asked without moving the time of s.
func (s *set) clone() *set {
	c := &set{s.rules, make([]state, len(s.states)), nil}
	for i, st := range s.states {
		c.states[i] = st.clone()
	}
	return c
}
