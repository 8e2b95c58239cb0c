package shaper

import (
	"cmp"
	"time"
)

// successor returns a set of rules that carries on from s. Each rule takes the
// state of the old one that is most like it, if any has its measure.
func (s *set) successor(rules []rule, now instant) set {
	next := set{rules, make([]state, len(rules)), s.purse}
	for i := range rules {
		r, nearest := &rules[i], -1
		for j := range s.rules {
			if s.rules[j].Measure == r.Measure && (nearest < 0 || r.prefers(&s.rules[j], &s.rules[nearest])) {
				nearest = j
			}
		}
		if nearest >= 0 {
			next.states[i] = r.inherit(&s.rules[nearest], s.states[nearest].clone(), now)
		}
	}
	return next
}

// prefers reports whether a is more like r than b is: in period, then in
// algorithm, then in size.
func (r *rule) prefers(a, b *rule) bool {
	return cmp.Or(
		cmp.Compare(distance(a.Period, r.Period), distance(b.Period, r.Period)),
		cmp.Compare(distance(int64(a.Algorithm), int64(r.Algorithm)), distance(int64(b.Algorithm), int64(r.Algorithm))),
		cmp.Compare(distance(a.Count, r.Count), distance(b.Count, r.Count)),
		cmp.Compare(distance(a.capacity, r.capacity), distance(b.capacity, r.capacity)),
	) < 0
}

func distance[N int64 | time.Duration](a, b N) N { return max(a, b) - min(a, b) }

// inherit returns the state that r takes over from the rule it replaces.
func (r *rule) inherit(old *rule, s state, now instant) state {
	load := old.advance(&s, now)
	switch {
	case r.Algorithm.isBucket() && old.Algorithm.isBucket():
		// The level stays, or the debt if it is negative.
		if level := old.capacity - s.used; level >= r.capacity {
			s.used, s.carry = 0, 0
		} else {
			s.used = plus(r.capacity-max(level, 0), max(-level, 0))
			s.carry = product(s.carry, r.Period).floor(int64(old.Period))
		}
		return s
	case r.Algorithm == old.Algorithm && r.Period == old.Period && (s.at == now || r.Count == old.Count):
		return s
	}
	load = max(0, min(load, r.capacity))
	if !old.Algorithm.isBucket() { // a window keeps its debt as time
		load = plus(load, product(s.at-now, old.Count).ceil(int64(old.Period)))
	}
	var fresh state
	r.advance(&fresh, now)
	r.charge(&fresh, load)
	return fresh
}
