package shaper

import (
	"errors"
	"slices"

	"github.com/throttle/throttle/shaper/internal/lease"
	"github.com/throttle/throttle/shaper/internal/limit"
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
	// locally; if there is no shared Total, it stands in for each key's limits.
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

var errNothingShared = errors.New("there is a store, but every limit is local")

// leaseConfig returns all of a [lease.Config] but its limits.
func (c *Config) leaseConfig(d defaults) (lease.Config, error) {
	s := c.Sharing
	switch {
	case s.Store == nil:
		return lease.Config{}, errors.New("no store given")
	case c.Textbook || c.CallerClock:
		return lease.Config{}, errors.New("a shared limit runs on its store's clock, by the exact rules: it cannot use the textbook's, or the caller's clock")
	}
	config := lease.Config{
		Store: s.Store, StartEmpty: c.StartEmpty, MaxKeys: c.MaxKeys,
		Accept: s.Accept, Notify: s.Notify, Adopted: s.Adopted,
	}
	if len(s.Fallback) == 0 {
		return config, nil
	}
	var err error
	config.Fallback, err = limit.Resolve(s.Fallback, d.waits, false)
	return config, err
}

func isLocal(l Limit) bool  { return l.Local }
func isShared(l Limit) bool { return !l.Local }

func without(list Limits, drop func(Limit) bool) Limits {
	return slices.DeleteFunc(slices.Clone(list), drop)
}

// propose returns the limits of list that are to be shared, or nil if there are none.
func (d defaults) propose(list Limits) (*lease.Proposal, error) {
	shared, local := without(list, isLocal), without(list, isShared)
	if len(shared) == 0 {
		return nil, nil
	}
	return lease.Propose(shared, func(shared Limits) (Limits, error) {
		// A limit's default algorithm depends on all the others, local ones included.
		resolved, err := limit.Resolve(slices.Concat(shared, local), d.waits, false)
		if err != nil {
			return nil, err
		}
		return resolved[:len(shared)], nil
	})
}
