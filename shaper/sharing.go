package shaper

import (
	"context"
	"errors"
	"fmt"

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

func (s Sharing) apply(c *Config) { c.Sharing = s }

// ReasonStore is given for a unit that could not wait for its store to return.
const ReasonStore Reason = "store"

// A ConflictError says that a store is in use under other limits. It matches
// [store.ErrUnusable].
type ConflictError struct {
	Store         string
	Held, Brought []Limit
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("%s is in use with the limit %s, not %s", e.Store, JoinLimits(e.Held), JoinLimits(e.Brought))
}

func (e *ConflictError) Unwrap() error { return store.ErrUnusable }

// Peek returns a private copy of the limiter that config shares, as it is now,
// and changes nothing in the store. With no Limits, it takes the store's.
func Peek(ctx context.Context, config Config) (*Limiter, error) {
	t, err := config.terms(false, false)
	if err != nil {
		return nil, err
	}
	l, now, err := look(ctx, t.Store)
	if err == nil {
		err = l.join(t, now)
	}
	if err != nil {
		return nil, err
	}
	private := &Limiter{config: Config{Limits: l.limits, StartEmpty: config.StartEmpty}}
	private.init()
	private.clock.offset, private.limits = now, l.set
	return private, nil
}

// Refill returns the limits that config shares to their starting state, and
// replaces any others that the store holds. With no Limits, it keeps the store's.
func Refill(ctx context.Context, config Config) error {
	t, err := config.terms(false, false)
	if err != nil {
		return err
	}
	_, err = transact(ctx, t.Store, nil, func(l *ledger, now instant) error {
		if err := l.join(t, now); errors.As(err, new(*ConflictError)) {
			l.change(t.resolved, now)
		} else if err != nil {
			return err
		}
		l.restart(t.startEmpty, now)
		return nil
	})
	return err
}
