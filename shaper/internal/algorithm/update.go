package algorithm

import (
	"cmp"
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
)

// Update puts s under new rules. Each carries on from the old rule of its
// measure that is most like it, if there is one.
func (s *Set) Update(rules *Rules, now Instant) {
	next := NewSet(rules)
	for i := range rules.List {
		r, nearest := &rules.List[i], -1
		for j := range s.List {
			if s.List[j].Measure == r.Measure && (nearest < 0 || r.prefers(&s.List[j], &s.List[nearest])) {
				nearest = j
			}
		}
		if nearest >= 0 {
			*next.State(i) = r.inherit(&s.List[nearest], s.State(nearest), now)
		}
	}
	*s = next
}

// prefers reports whether a is more like r than b is: in period, then in
// algorithm, then in size.
func (r *Rule) prefers(a, b *Rule) bool {
	return cmp.Or(
		cmp.Compare(distance(a.Period, r.Period), distance(b.Period, r.Period)),
		cmp.Compare(distance(int64(a.Algorithm), int64(r.Algorithm)), distance(int64(b.Algorithm), int64(r.Algorithm))),
		cmp.Compare(distance(a.Count, r.Count), distance(b.Count, r.Count)),
		cmp.Compare(distance(a.Capacity, r.Capacity), distance(b.Capacity, r.Capacity)),
	) < 0
}

func distance[N int64 | time.Duration](a, b N) N { return max(a, b) - min(a, b) }

// inherit returns the state that r takes over from the rule it replaces.
func (r *Rule) inherit(old *Rule, state *State, now Instant) (s State) {
	s.copyFrom(state)
	load := old.Advance(&s, now)
	switch {
	case r.isBucket() && old.isBucket():
		// The credit stays, as far as it fits, and so does a debt.
		credit, debt := max(0, old.Capacity-s.Used), max(0, s.Used-old.Capacity)
		s.Used = arith.Add(max(0, r.Capacity-credit), debt)
		s.Carry = arith.Mul(s.Carry, r.Period).Floor(int64(old.Period))
		return s
	case r.Algorithm == old.Algorithm && r.Period == old.Period && (s.At == now || r.Count == old.Count):
		return s
	}
	load = max(0, min(load, r.Capacity))
	if !old.isBucket() { // a window keeps its debt as time
		load = arith.Add(load, arith.Mul(s.At-now, old.Count).Ceil(int64(old.Period)))
	}
	var fresh State
	r.Advance(&fresh, now)
	r.charge(&fresh, load)
	return fresh
}
