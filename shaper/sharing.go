package shaper

import (
	"errors"

	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/lease"
	"github.com/throttle/throttle/shaper/store"
)

// Sharing makes several processes obey the same limits, kept in a store. It is
// an [Option] and a field of [Config]. It shares every limit, each key's too,
// except those that are [Limit.Local].
//
// A store remembers its limits, and those that name no algorithm adopt the
// store's. Different limits replace the store's if those are at rest, and are
// otherwise refused with a [*ConflictError]. Update and Reset act on the store,
// and so on every process. Limits set by Update or [Refill] also overrule those
// of later processes, until they have been at rest for a minute.
//
// Credit is leased some milliseconds at a time, so few decisions wait for the
// store. Close the Limiter, Keyed or Shaper, which hands back what is left, and
// then the store.
type Sharing struct {
	Store store.Store

	// Key has a Limiter, or a function such as [Take], use one key's limit in the store.
	Key string

	// Fallback applies to this process alone while the store is away. Without
	// it, units wait if they can, and are otherwise dropped with [ReasonStore].
	// With keys it stands in for a shared Total, while each key keeps its limits
	// locally. If there is no shared Total, it stands in for each key's limits, and
	// a key that has its own obeys both. The store is not charged for what passes.
	Fallback []Limit

	// Accept, if set, may refuse limits that another process has put in the
	// store. The store then counts as unusable.
	Accept func([]Limit) error

	// Notify is told when the store stops working, and gets nil when it works
	// again. It is tried until then, even after [store.ErrUnusable].
	Notify func(error)
	// Adopted is told when another process has chosen the limits.
	//
	// Notify and Adopted hold up the store's next round trip, so they must be
	// quick, and must not call the limiter.
	Adopted func([]Limit)
}

// IsOption lets a Sharing stand among the options of a constructor.
func (Sharing) IsOption() {}

// A ConflictError says that a store is in use under other limits. Its fields are
// Store, a name; Held and Brought, both []Limit; and Key or EveryKey, if the
// limits are those of keys. It matches [store.ErrUnusable].
type ConflictError = lease.ConflictError

var errSharedClock = errors.New("a shared limit runs on its store's clock, by the exact rules: it cannot use the textbook's, or the caller's clock")

// leaseConfig returns all of a [lease.Config] but its limits.
func (c *Config) leaseConfig() lease.Config {
	s := c.Sharing
	return lease.Config{
		Store: s.Store, Fallback: s.Fallback, StartEmpty: c.StartEmpty, MaxKeys: c.MaxKeys,
		Accept: s.Accept, Notify: s.Notify, Adopted: s.Adopted,
	}
}

// newSource returns the limits of c, yet to join their store. owner.Changed is told when the
// store has news for every key, and answered when it answers for the limits on all units.
func (c *Config) newSource(keyed, waits bool, owner lease.Owner, answered func()) (*credit.Source, error) {
	config := credit.Config{
		All: c.filled(), Waits: waits, Textbook: c.Textbook, StartEmpty: c.StartEmpty,
		Sharing: c.leaseConfig(), Key: c.Sharing.Key,
	}
	if keyed {
		if config.Key != "" {
			return nil, errors.New("Sharing.Key is for a Limiter: here each unit names its own key")
		}
		config.All, config.PerKey, config.Named = c.Total, config.All, c.ownLimits(c.LimitsFor)
	}
	return credit.NewSource(config, owner, answered)
}
