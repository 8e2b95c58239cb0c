package lease

import (
	"slices"

	"github.com/throttle/throttle/shaper/internal/algorithm"
)

// A fallback decides for a set while the store is away. The store is never charged for it.
type fallback struct {
	algorithm.Set
	synced instant // that of its set, when it last took over what the ledger had spent
}

// fallbackRules returns what stands in for s, or nil if the store works or nothing
// does. The first of them are kept, the limits that s has in the store.
func (s *Set) fallbackRules() (all, kept *algorithm.Rules) {
	switch c, own := s.client, s.proposal; {
	case c.err == nil || c.fallback == nil:
		return nil, nil
	case s.isPrimary():
		return c.fallback, noRules.Rules
	case c.config.Limits != nil: // it is the total that falls back
		return s.Rules(), s.Rules()
	case own == nil:
		return c.fallback, noRules.Rules
	case own.withFallback == nil:
		// The fallback is sized for the keys' default, which may be far above this key's own limits.
		own.withFallback = algorithm.NewRules(slices.Concat(own.rules.Limits, c.fallback.Limits), false)
	}
	return s.proposal.withFallback, s.proposal.rules.Rules
}

// activeFallback returns the limits that decide in place of the store, if any do.
func (s *Set) activeFallback(now instant) *algorithm.Set {
	rules, kept := s.fallbackRules()
	switch c := s.client; {
	case rules == nil:
		return nil
	case s.fallback == nil:
		s.fallback = &fallback{Set: algorithm.NewSet(rules)}
		s.fallback.Reset(c.config.StartEmpty, min(now, c.started))
	case s.fallback.Rules != rules:
		s.fallback.Update(rules, now)
	}
	if f := s.fallback; f.synced != s.synced {
		// The limits that are kept carry on, or each outage would be a fresh quota.
		f.synced = s.synced
		spent, at := s.seen.set.Clone(), s.ledgerTime(now)
		spent.Update(kept, at)
		for i := range kept.List {
			rule, state := &kept.List[i], f.State(i)
			addLoad(rule, state, rule.Advance(spent.State(i), at)-rule.Advance(state, now), now)
		}
	}
	return &s.fallback.Set
}

// Capacity is the most that fits at once: while the store is away, under the fallback.
func (s *Set) Capacity() int64 {
	if rules, _ := s.fallbackRules(); rules != nil {
		return rules.Least
	}
	return s.Rules().Least
}
