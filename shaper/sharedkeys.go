package shaper

import (
	"errors"
	"hash/maphash"
	"slices"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/lease"
)

var (
	errKeyWithoutStore = errors.New("Sharing.Key names a limit in a store, and there is no store")
	errKeyBesideKeys   = errors.New("Sharing.Key is for a Limiter: here each unit names its own key")
)

// sharedKeys says which limits of a key are in the store. The key table of a
// Shaper or a Keyed holds the rest.
type sharedKeys struct {
	client   *lease.Client
	standard *lease.Proposal            // nil if none of Config.Limits is shared
	classes  map[uint64]*lease.Proposal // likewise for Config.LimitsFor, by the hash of the name
}

func newSharedKeys(c *Config, d defaults, seed maphash.Seed) (k *sharedKeys, err error) {
	if c.Sharing.Key != "" {
		return nil, errKeyBesideKeys
	}
	k = &sharedKeys{classes: make(map[uint64]*lease.Proposal, len(c.LimitsFor))}
	if k.standard, err = d.proposeForKeys(c.filled()); err != nil {
		return nil, err
	}
	settings := c.algorithmOnly()
	for name, list := range c.LimitsFor {
		if k.classes[maphash.String(seed, name)], err = d.proposeForKeys(settings.Fill(list)); err != nil {
			return nil, err
		}
	}
	return k, nil
}

// proposeForKeys leaves out "unlimited", which is not worth a record for each key.
func (d defaults) proposeForKeys(list Limits) (*lease.Proposal, error) {
	return d.propose(without(list, Limit.IsUnlimited))
}

// any reports whether k, which may be nil, shares a limit of any key.
func (k *sharedKeys) any() bool {
	if k == nil {
		return false
	}
	for _, proposal := range k.classes {
		if proposal != nil {
			return true
		}
	}
	return k.standard != nil
}

// configure adds the part of k, which may be nil, to a config that has its Limits.
func (k *sharedKeys) configure(config *lease.Config) {
	if k == nil {
		return
	}
	config.KeyLimits = k.standard
	config.KeyFallback = config.Fallback
	if config.Fallback != nil && config.Limits != nil {
		config.KeyFallback = Limits{} // the total falls back, and keys keep their limits
	}
}

// leased returns the shared limits of a key, or nil if it has none.
func (k *sharedKeys) leased(key string, class uint64) *lease.Set {
	own, inClass := k.classes[class]
	if inClass && own == nil || !inClass && k.standard == nil {
		return nil
	}
	return k.client.Key(key, own)
}

// rulesBesideStore returns rules for a key table. They name all the limits, as
// sizing a queue needs them, but apply only the local ones.
func (d defaults) rulesBesideStore(list Limits) (*algorithm.Rules, error) {
	rules, err := d.rules(list)
	if err == nil {
		rules.List = slices.DeleteFunc(rules.List, func(r algorithm.Rule) bool { return !r.Local })
	}
	return rules, err
}
