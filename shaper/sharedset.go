package shaper

import (
	"cmp"
	"context"
	"slices"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/lease"
)

// A sharedSet is a limitSet whose limits are leased from a store, but for the local ones.
type sharedSet struct {
	algorithm.Limits // local, with leased if that is in use

	gate     *gate
	defaults defaults
	client   *lease.Client
	local    algorithm.Set
	leased   *lease.Set
	inUse    bool // whether any of the limits is shared
	rules    *algorithm.Rules
}

// openLimits returns the limits of a Limiter, leased if there is a store.
func openLimits(g *gate, c *Config, wake func()) (limitSet, error) {
	if c.Sharing.Store == nil {
		return newLocalSet(c.filled(), c.defaults(false), g.Now())
	}
	g.Lock()
	defer g.Unlock()
	s, err := newSharedSet(g, c, c.filled(), c.defaults(false), nil, wake)
	if err != nil {
		return nil, err
	}
	s.leased.Wake = wake
	return s, s.join()
}

// newSharedSet returns a set that has yet to join the store. keys is nil if there
// are none. changed is called when the store's limits or health change.
func newSharedSet(g *gate, c *Config, list Limits, d defaults, keys *sharedKeys, changed func()) (*sharedSet, error) {
	config, errConfig := c.leaseConfig(d)
	proposal, errShared := d.propose(list)
	all, errLimits := d.rules(list)
	switch err := cmp.Or(errConfig, errShared, errLimits); {
	case err != nil:
		return nil, err
	case proposal == nil && !keys.any():
		return nil, errNothingShared
	}
	if c.Sharing.Key == "" {
		config.Limits = proposal
	}
	keys.configure(&config)

	s := &sharedSet{gate: g, defaults: d, inUse: proposal != nil, local: algorithm.NewSet(localRules(all))}
	s.local.Reset(d.startEmpty, g.Now())
	s.client = lease.NewClient(config, lease.Owner{Lock: g, Now: g.Now, Changed: func() {
		s.combine()
		changed()
	}})
	s.leased = s.client.Main()
	if c.Sharing.Key != "" {
		s.leased = s.client.OnlyKey(c.Sharing.Key, proposal)
	}
	s.combine()
	return s, nil
}

func (s *sharedSet) join() error {
	err := s.leased.Join()
	s.combine()
	return err
}

// localRules keeps only the local limits of all.
func localRules(all *algorithm.Rules) *algorithm.Rules {
	return algorithm.NewRules(without(all.Limits, isShared), false)
}

// combine derives what depends on both parts.
func (s *sharedSet) combine() {
	switch {
	case !s.inUse:
		s.Limits = &s.local
		s.rules = s.local.Rules
	case len(s.local.List) == 0:
		s.Limits = s.leased
		s.rules = s.leased.Rules()
	default:
		s.Limits = &algorithm.Pair{First: &s.local, Second: s.leased}
		s.rules = algorithm.NewRules(slices.Concat(s.leased.Rules().Limits, s.local.Limits), false)
	}
}

// lacks reports whether c could pass now, but only after a round trip to the store.
func (s *sharedSet) lacks(c Cost, now instant) bool {
	return s.inUse && !s.gate.paused && !s.gate.closed && s.leased.Lacks(c, now) && fitsNow(&s.local, c, now)
}

// fitsNow reports whether local limits would let c pass without waiting.
func fitsNow(local *algorithm.Set, c Cost, now instant) bool {
	return local.Due(c, algorithm.Wait, now, now) <= now
}

// Prepare goes by the present, whatever time its caller names.
func (s *sharedSet) Prepare(c Cost, _ instant) instant {
	now := s.gate.Now()
	if !s.lacks(c, now) {
		return now
	}
	return s.leased.Fetch(c, now)
}

func (s *sharedSet) Current() algorithm.Limits { return s }
func (s *sharedSet) Rules() *algorithm.Rules   { return s.rules }
func (s *sharedSet) Err() error                { return s.client.Err() }
func (s *sharedSet) Close()                    { s.client.Close() }

func (s *sharedSet) Snapshot() algorithm.Limits {
	if !s.inUse {
		return s.local.Clone()
	}
	leased := reread(s.leased)
	return estimate(&s.local, leased, s.gate.Now())
}

func (s *sharedSet) Estimate() algorithm.Limits {
	if !s.inUse {
		return s.local.Clone()
	}
	return estimate(&s.local, s.leased, s.gate.Now())
}

// reread returns a copy of leased that is up to date, or leased itself if the
// store does not answer.
func reread(leased *lease.Set) *lease.Set {
	copied, _ := leased.Reread(context.Background())
	return copied
}

func estimate(local *algorithm.Set, leased *lease.Set, now instant) algorithm.Limits {
	return &algorithm.Pair{First: local.Clone(), Second: leased.Estimate(now)}
}

// Update leaves the store as it is if every new limit is local.
func (s *sharedSet) Update(list Limits, _ instant) error {
	proposal, errShared := s.defaults.propose(list)
	all, errLimits := s.defaults.rules(list)
	if err := cmp.Or(errShared, errLimits); err != nil {
		return err
	}
	if proposal != nil {
		if err := s.leased.Update(proposal); err != nil {
			return err
		}
	}
	s.inUse = proposal != nil
	s.local.Update(localRules(all), s.gate.Now())
	s.combine()
	return nil
}

// Reset also refills the shared keys. A failure goes to Notify, and shows in Err.
func (s *sharedSet) Reset(instant) {
	_ = s.leased.Reset()
	s.local.Reset(s.defaults.startEmpty, s.gate.Now())
}

// covers reports whether c can pass now, or soon, without the store.
func (s *sharedSet) covers(c Cost, now instant) bool {
	return (!s.inUse || s.leased.Covers(c, now)) && fitsNow(&s.local, c, now)
}
