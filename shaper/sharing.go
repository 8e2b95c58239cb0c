package shaper

import (
	"context"
	"errors"

	"github.com/throttle/throttle/shaper/internal/lease"
	"github.com/throttle/throttle/shaper/store"
)

// Sharing makes several processes obey one set of limits, kept in a store. It
// is an [Option] and a field of [Config]. With [Hooks.Key] it shares Total, and
// otherwise Limits.
//
// A store remembers its limits, and those that name no algorithm adopt the
// store's. Different limits replace the store's if those are at rest, and are
// otherwise refused with a [*ConflictError]. Update and Reset act on the store,
// and so on every process.
//
// Credit is leased some milliseconds at a time, so few decisions wait for the
// store. Close the Limiter or Shaper, which hands back what is left, and then
// the store.
type Sharing struct {
	Store store.Store

	// Fallback applies to this process alone while the store is away. Without
	// it, units wait if they can, and are otherwise dropped with [ReasonStore].
	Fallback []Limit
	// Algorithm, if set, is the default where neither a limit nor the store names one.
	Algorithm Algorithm

	// Accept, if set, may refuse limits that another process has put in the
	// store. The store then counts as unusable.
	Accept func([]Limit) error

	// Notify is told when the store stops working, and gets nil when it works
	// again. It is tried until then, even after [store.ErrUnusable].
	Notify func(error)
	// Adopted is told when another process has changed the limits.
	Adopted func([]Limit)
}

// IsOption lets a Sharing stand among the options of a constructor.
func (Sharing) IsOption() {}

// A ConflictError says that a store is in use under other limits. Its fields are
// Store, a name, and Held and Brought, both []Limit. It matches [store.ErrUnusable].
type ConflictError = lease.ConflictError

func (c *Config) leaseConfig(limits Limits, waits bool) (lease.Config, error) {
	s := c.Sharing
	switch {
	case s.Store == nil:
		return lease.Config{}, errors.New("no store given")
	case c.Textbook || c.CallerClock:
		return lease.Config{}, errors.New("a shared limit runs on its store's clock, by the exact rules: it cannot use the textbook's, or the caller's clock")
	}
	return lease.Config{
		Store: s.Store, Fallback: s.Fallback, Algorithm: s.Algorithm,
		Accept: s.Accept, Notify: s.Notify, Adopted: s.Adopted,
		Limits: limits, Waits: waits, StartEmpty: c.StartEmpty,
	}, nil
}

// Peek returns a private copy of the limiter that config shares, as it is now,
// and changes nothing in the store. With no Limits, it takes the store's.
func Peek(ctx context.Context, config Config) (*Limiter, error) {
	shared, err := config.leaseConfig(config.filled(), false)
	if err != nil {
		return nil, err
	}
	set, now, err := lease.Peek(ctx, shared)
	if err != nil {
		return nil, err
	}
	private := newLimiter(Config{Limits: set.Limits})
	private.gate.clock.start = now
	private.limits = &localSet{set, config.defaults(false)}
	return private, nil
}

// Refill returns the limits that config shares to their starting state, and
// replaces any others that the store holds. With no Limits, it keeps the store's.
func Refill(ctx context.Context, config Config) error {
	shared, err := config.leaseConfig(config.filled(), false)
	if err != nil {
		return err
	}
	return lease.Refill(ctx, shared)
}
