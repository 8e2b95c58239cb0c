package credit

import (
	"cmp"
	"context"
	"errors"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/lease"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// Config says which limits a [Source] has.
type Config struct {
	All    limit.List            // on all units together
	PerKey limit.List            // the default for each key; empty if there are no keys
	Named  map[string]limit.List // in place of PerKey, for the keys that a name matches

	Waits, Textbook, StartEmpty bool

	// Sharing has the store, or nil, and a fallback that is yet to be resolved.
	Sharing lease.Config
	// Key puts All under this key in the store.
	Key string
}

// A Source is where the sets of one limiter get their credit.
type Source struct {
	// All is the limits on all units.
	All Set

	config Config
	now    func() instant
	perKey *Plan // and named are what a new Table starts with
	named  *NamedPlans

	client *lease.Client // nil without a store
	main   *lease.Set    // the store's limits on all units, even while All has none of them
}

// NewSource returns a Source that is yet to Join its store. wake is
// told when the store answers for a cost that waits for All.
func NewSource(config Config, owner lease.Owner, wake func()) (*Source, error) {
	s := &Source{config: config, now: owner.Now}
	all, errAll := s.plan(config.All, isLocal)
	perKey, errPerKey := s.plan(config.PerKey, needsNoRecord)
	named, errNamed := s.NamedPlans(config.Named)
	if err := cmp.Or(errAll, errPerKey, errNamed); err != nil {
		return nil, err
	}
	s.perKey, s.named = perKey, named
	s.All.local = algorithm.NewSet(all.local)
	s.All.local.Reset(config.StartEmpty, s.now())
	if config.Sharing.Store == nil {
		return s, nil
	}
	if err := s.connect(all, owner); err != nil {
		return nil, err
	}
	s.main.Wake = wake
	s.useMain(all)
	return s, nil
}

func (s *Source) connect(all *Plan, owner lease.Owner) (err error) {
	if all.shared == nil && s.perKey.shared == nil && !s.sharesNamed() {
		return errors.New("there is a store, but every limit is local")
	}
	config := s.config.Sharing
	if s.config.Key == "" {
		config.Limits = all.shared
	}
	if config.Fallback, err = s.resolve(config.Fallback); err != nil {
		return err
	}
	config.KeyLimits = s.perKey.shared
	s.client = lease.NewClient(config, owner)
	s.main = s.client.Main()
	if s.config.Key != "" {
		s.main = s.client.OnlyKey(s.config.Key, all.shared)
	}
	return nil
}

func (s *Source) sharesNamed() bool {
	for _, list := range s.config.Named {
		if len(limit.Without(list, needsNoRecord)) > 0 {
			return true
		}
	}
	return false
}

func (s *Source) useMain(all *Plan) {
	s.All.leased = nil
	if all.shared != nil {
		s.All.leased = s.main
	}
}

// Join settles the limits with the store. One that is merely away is no error.
func (s *Source) Join() error {
	if s.client == nil {
		return nil
	}
	return s.main.Join()
}

// UpdateAll replaces the limits on all units. It leaves the store as it is if every new limit is local.
func (s *Source) UpdateAll(list limit.List) error {
	all, err := s.plan(list, isLocal)
	if err == nil && all.shared != nil {
		err = s.main.Update(context.Background(), all.shared)
	}
	if err != nil {
		return err
	}
	s.All.local.Update(all.local, s.now())
	s.useMain(all)
	return nil
}

// UpdatePerKey is UpdateAll for each key's default. The result goes to [Table.Update].
func (s *Source) UpdatePerKey(list limit.List) (*Plan, error) {
	p, err := s.plan(list, isLocal)
	if err == nil && p.shared != nil {
		err = s.client.UpdateKeys(context.Background(), p.shared)
	}
	return p, err
}

// Reset returns All, and every limit in the store, to its starting state. A failure shows in Err.
func (s *Source) Reset() {
	if s.client != nil {
		_ = s.main.Reset(context.Background())
	}
	s.All.local.Reset(s.config.StartEmpty, s.now())
}

// FetchExpected fetches in one round trip what [Set.Expect] was told of, and returns the time then.
func (s *Source) FetchExpected(now instant) instant {
	return s.client.FetchExpected(now)
}

// Term is how long a lease is meant to last. There must be a store.
func (s *Source) Term() instant { return s.client.Term() }

// Err says why the store is not working, if it is not.
func (s *Source) Err() error {
	if s.client == nil {
		return nil
	}
	return s.client.Err()
}

// Away reports whether the store is not working, and no fallback stands in.
func (s *Source) Away() bool { return s.Err() != nil && len(s.config.Sharing.Fallback) == 0 }

// Close hands back what is leased.
func (s *Source) Close() {
	if s.client != nil {
		s.client.Close(context.Background())
	}
}
