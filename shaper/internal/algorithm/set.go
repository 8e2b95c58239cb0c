package algorithm

import (
	"math"
	"time"

	"github.com/throttle/throttle/shaper/internal/limit"
)

// Rules are several limits, ready for use. Any number of sets may share them.
type Rules struct {
	Limits limit.List // as resolved
	List   []Rule     // one for each limit that is not unlimited
	Least  int64      // the least capacity of them all
}

// NewRules prepares limits that [limit.Resolve] has returned.
func NewRules(resolved limit.List, textbook bool) *Rules {
	rules := &Rules{Limits: resolved}
	for _, l := range resolved {
		if !l.IsUnlimited() {
			rules.List = append(rules.List, newRule(l, textbook))
		}
	}
	rules.Least = limit.Least(rules.Capacity())
	return rules
}

// Capacity is the most that fits at once.
func (r *Rules) Capacity() limit.Cost {
	most := limit.Unbounded
	for _, rule := range r.List {
		most = most.With(rule.Measure, min(rule.Capacity, most.In(rule.Measure)))
	}
	return most
}

// Oversize reports whether c can pass only by waiting and leaving a debt.
func (r *Rules) Oversize(c limit.Cost) bool {
	for i := range r.List {
		if rule := &r.List[i]; rule.Level(c.In(rule.Measure), NoWait) < 0 {
			return true
		}
	}
	return false
}

// A Set is the state of several limits on one stream. It charges a cost to all
// of them or to none.
type Set struct {
	*Rules
	// Most sets have one limit. Holding its state in place saves each key an
	// allocation and a cache miss.
	first State
	more  *[]State
}

// NewSet returns a set that is at rest.
func NewSet(rules *Rules) Set {
	s := Set{Rules: rules}
	if len(rules.List) > 1 {
		more := make([]State, len(rules.List)-1)
		s.more = &more
	}
	return s
}

// State returns the state of rule i.
func (s *Set) State(i int) *State {
	if i == 0 {
		return &s.first
	}
	return &(*s.more)[i-1]
}

// Due implements [Limits].
func (s *Set) Due(c limit.Cost, m Mode, from, now Instant) Instant {
	due := from
	for i := range s.List {
		r, state := &s.List[i], s.State(i)
		load, n := r.Advance(state, r.JudgedAt(from, now)), c.In(r.Measure)
		if !r.fits(load, n, m) {
			due = max(due, r.due(state, n, m, now))
		}
	}
	return due
}

// Charge implements [Limits].
func (s *Set) Charge(c limit.Cost) {
	for i := range s.List {
		r := &s.List[i]
		if n := c.In(r.Measure); n > 0 {
			r.charge(s.State(i), n)
		}
	}
}

// Room implements [Limits].
func (s *Set) Room(m Mode, from, now Instant) limit.Cost {
	room := limit.Unbounded
	for i := range s.List {
		r := &s.List[i]
		n := max(r.StepIn(m), r.Holds(m)-r.Advance(s.State(i), r.JudgedAt(from, now)))
		room = room.With(r.Measure, min(n, room.In(r.Measure)))
	}
	return room
}

// Redate implements [Limits].
func (s *Set) Redate(c limit.Cost, since, now Instant) {
	for i := range s.List {
		r := &s.List[i]
		if n := c.In(r.Measure); n > 0 {
			r.redate(s.State(i), n, since, now)
		}
	}
}

// Balance says how much fits now, how long it is until wanted does, and how long until
// whole does, which is no more than any capacity. It is for limits that all count one measure.
func (s *Set) Balance(wanted, whole int64, now Instant) (room int64, wait, untilWhole time.Duration) {
	room = math.MaxInt64
	for i := range s.List {
		r, state := &s.List[i], s.State(i)
		load := r.Advance(state, now)
		room = min(room, max(0, r.Capacity-load))
		if !r.fits(load, wanted, Wait) {
			wait = max(wait, r.FallsTo(state, r.Level(wanted, Wait))-now)
		}
		if load > r.Capacity-whole {
			untilWhole = max(untilWhole, r.FallsTo(state, r.Capacity-whole)-now)
		}
	}
	return room, wait, untilWhole
}

// RestsAt says when the limits will be as good as new.
func (s *Set) RestsAt() (at Instant) {
	for i := range s.List {
		at = max(at, s.List[i].FallsTo(s.State(i), 0))
	}
	return at
}

// IdleForAPeriod reports whether each limit was last charged at least its period ago.
func (s *Set) IdleForAPeriod(now Instant) bool {
	for i := range s.List {
		if now-s.State(i).Charged < s.List[i].Period {
			return false
		}
	}
	return true
}

// Refill puts s at rest, with all its credit.
func (s *Set) Refill() {
	for i := range s.List {
		*s.State(i) = State{}
	}
}

// Reset returns s to its starting state: at rest or, if empty, with no credit.
func (s *Set) Reset(empty bool, now Instant) {
	s.Refill()
	if !empty {
		return
	}
	for i := range s.List {
		r, state := &s.List[i], s.State(i)
		r.Advance(state, now)
		r.charge(state, r.Capacity)
	}
}

// CopyFrom makes s a copy of other, in the memory that s has if that fits.
func (s *Set) CopyFrom(other *Set) {
	if s.Rules != other.Rules {
		*s = NewSet(other.Rules)
	}
	for i := range s.List {
		s.State(i).copyFrom(other.State(i))
	}
}

// Clone lets a question be asked without moving the time of s.
func (s *Set) Clone() *Set {
	var copied Set
	copied.CopyFrom(s)
	return &copied
}
