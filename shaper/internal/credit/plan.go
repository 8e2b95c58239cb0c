package credit

import (
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/lease"
	"github.com/throttle/throttle/shaper/internal/limit"
	"github.com/throttle/throttle/shaper/internal/match"
)

// A Plan is a list of limits, ready for any number of sets. It never changes.
type Plan struct {
	local  *algorithm.Rules
	shared *lease.Proposal // nil if none is

	// own spells the limits of a plan that only some keys have, and id is its hash.
	// Both are zero for the default plan, which Update replaces.
	own string
	id  uint64
}

// inStore says what a key with this plan brings to the store. With no limits of its own, it follows the store's.
func (p *Plan) inStore() (own *lease.Proposal, isShared bool) {
	if p.own == "" {
		return nil, p.shared != nil
	}
	return p.shared, p.shared != nil
}

// NamedPlans are the plans of the keys that some names match.
type NamedPlans = match.Table[*Plan]

var planSeed = maphash.MakeSeed()

func isLocal(l limit.Limit) bool { return l.Local }

// needsNoRecord picks the limits that are not worth a record for each key.
func needsNoRecord(l limit.Limit) bool { return l.Local || l.IsUnlimited() }

// plan splits list into the limits that staysLocal picks, and those for the store.
func (s *Source) plan(list limit.List, staysLocal func(limit.Limit) bool) (*Plan, error) {
	resolved, err := s.resolve(list)
	if err != nil {
		return nil, err
	}
	toShare := func(l limit.Limit) bool { return s.config.Sharing.Store != nil && !staysLocal(l) }
	p := &Plan{local: algorithm.NewRules(limit.Without(resolved, toShare), s.config.Textbook)}
	if !slices.ContainsFunc(list, toShare) {
		return p, nil
	}
	local := limit.Without(list, toShare)
	p.shared, err = lease.Propose(limit.Without(list, staysLocal), func(shared limit.List) (limit.List, error) {
		// A limit's default algorithm depends on all the others, local ones included.
		resolved, err := s.resolve(slices.Concat(shared, local))
		if err != nil {
			return nil, err
		}
		return resolved[:len(shared)], nil
	})
	return p, err
}

func (s *Source) resolve(list limit.List) (limit.List, error) {
	return limit.Resolve(list, s.config.Waits, s.config.Textbook)
}

// OwnPlan prepares limits that some keys have in place of the default ones.
func (s *Source) OwnPlan(list limit.List) (*Plan, error) {
	if len(list) == 0 {
		list = limit.List{limit.Unlimited()}
	}
	p, err := s.plan(list, needsNoRecord)
	if err != nil {
		return nil, err
	}
	p.own = list.String()
	p.id = maphash.String(planSeed, p.own)
	return p, nil
}

// NamedPlans prepares the limits of each name.
func (s *Source) NamedPlans(limits map[string]limit.List) (*NamedPlans, error) {
	// Thousands of keys are on a handful of plans. Sharing those keeps them in the processor's cache.
	type prepared struct {
		list limit.List
		plan *Plan
	}
	byFirstLimit := map[limit.Limit]prepared{}
	plans := make(map[string]*Plan, len(limits))
	for name, list := range limits {
		var first limit.Limit
		if len(list) > 0 {
			first = list[0]
		}
		known, ok := byFirstLimit[first]
		if !ok || !slices.Equal(known.list, list) {
			plan, err := s.OwnPlan(list)
			if err != nil {
				return nil, fmt.Errorf("for %q: %w", name, err)
			}
			known = prepared{list, plan}
			byFirstLimit[first] = known
		}
		plans[name] = known.plan
	}
	return match.New(plans), nil
}
