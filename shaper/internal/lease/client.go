// Package lease shares a set of limits between processes, through a store.
//
// A store only swaps a versioned state and supplies the time. A [Client] runs
// the same algorithms on that state, charges a small lease in advance, and
// spends it locally.
package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
	"github.com/throttle/throttle/shaper/store"
)

// Short names for what every file here uses.
type (
	Limit   = limit.Limit
	Cost    = limit.Cost
	instant = algorithm.Instant
)

// closeTimeout is how long Close waits for the store.
const closeTimeout = 500 * time.Millisecond

// A Host is the Limiter or Shaper that a Client serves. Its lock guards the Client.
type Host interface {
	sync.Locker
	Now() instant
	Closed() bool
	Paused() bool
}

// Config says what to share. The first six fields are those of shaper.Sharing.
type Config struct {
	Store     store.Store
	Fallback  []Limit
	Algorithm limit.Algorithm
	Accept    func([]Limit) error
	Notify    func(error)
	Adopted   func([]Limit)

	Limits     []Limit // none accepts whatever the store holds
	Waits      bool    // whether units can wait, which picks the default algorithm
	StartEmpty bool
	Wake       func() // has whatever waits judged anew; called with the lock held
	Changed    func() // follows a change of Rules; called with the lock held
}

// A ConflictError says that a store is in use under other limits. It matches
// [store.ErrUnusable].
type ConflictError struct {
	Store         string
	Held, Brought []Limit
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("%s is in use with the limit %s, not %s", e.Store, limit.List(e.Held), limit.List(e.Brought))
}

func (e *ConflictError) Unwrap() error { return store.ErrUnusable }

func newSet(limits []Limit) algorithm.Set { return algorithm.NewSet(algorithm.NewRules(limits, false)) }

// Open joins a store. One that is merely away is no error: it is joined when it comes back.
func Open(host Host, config Config) (*Client, error) {
	t, err := newTerms(config)
	if err != nil {
		return nil, err
	}
	host.Lock()
	defer host.Unlock()
	p := &Client{courier: courier{gate: host, terms: t}}
	if len(t.Fallback) > 0 {
		fallback := newSet(t.Fallback)
		fallback.Reset(t.StartEmpty, host.Now())
		p.fallback = &fallback
	}
	p.seen = ledger{limits: t.resolved, set: newSet(t.resolved)}
	p.rules = p.seen.set.Rules

	first := p.depart(nil)
	err = first.run()
	if errors.Is(err, store.ErrUnusable) {
		return nil, err
	}
	p.arrive(first, err)
	return p, nil
}

// Prepare fetches credit for a cost that will not wait, and returns the time to judge it at.
func (p *Client) Prepare(c Cost, _ instant) instant { return p.fill(c, p.gate.Now()) }

// Rules are the limits in force.
func (p *Client) Rules() *algorithm.Rules { return p.rules }

// Err says why the store is not working, if it is not.
func (p *Client) Err() error { return p.err }

// Snapshot returns a copy of the store's state. A store that is away has no credit.
func (p *Client) Snapshot() algorithm.Limits {
	var l ledger
	var now instant
	err := p.err
	if err == nil {
		p.unlocked(func() { l, now, err = look(context.Background(), p.terms.Store) })
	}
	switch {
	case err == nil:
		l.remind(p.seen.limits, p.seen.agreed, now)
		l.takeBack(p.lease)
		return &algorithm.Shifted{Limits: &l.set, Ahead: now - p.gate.Now()}
	case p.fallback != nil:
		return p.fallback.Clone()
	}
	spent := algorithm.NewSet(p.rules)
	spent.Reset(true, p.gate.Now())
	return &spent
}

// Estimate is Snapshot by the state as last seen.
func (p *Client) Estimate() algorithm.Limits {
	l := p.seen.clone()
	l.takeBack(p.lease)
	return &algorithm.Shifted{Limits: &l.set, Ahead: p.offset}
}

// Update replaces the limits, for every process.
func (p *Client) Update(limits limit.List, _ instant) error {
	if len(limits) == 0 {
		return limit.ErrNone
	}
	limits = asStored(limits)
	// As on joining, a limit that names no algorithm adopts the store's.
	if held := p.seen.limits; len(held) == 1 && len(limits) == 1 && limit.Named(limits[0]) == 0 && !limits[0].IsUnlimited() {
		limits[0].Algorithm = held[0].Algorithm
	}
	resolved, err := limit.Resolve(limits, p.terms.Waits, false)
	if err != nil {
		return err
	}
	return p.amend(func(l *ledger, now instant) { l.change(resolved, now) })
}

// Reset returns to the starting state, for every process. A failure goes to Notify, and shows in Err.
func (p *Client) Reset(instant) {
	_ = p.amend(func(l *ledger, now instant) { l.restart(p.terms.StartEmpty, now) })
}

// Peek returns the store's state and time, and changes nothing.
func Peek(ctx context.Context, config Config) (algorithm.Set, instant, error) {
	t, err := newTerms(config)
	if err != nil {
		return algorithm.Set{}, 0, err
	}
	l, now, err := look(ctx, t.Store)
	if err == nil {
		err = l.join(t, now)
	}
	return l.set, now, err
}

// Refill returns the limits to their starting state, and replaces any others that the store holds.
func Refill(ctx context.Context, config Config) error {
	t, err := newTerms(config)
	if err != nil {
		return err
	}
	_, err = transact(ctx, t.Store, nil, func(l *ledger, now instant) error {
		if err := l.join(t, now); errors.As(err, new(*ConflictError)) {
			l.change(t.resolved, now)
		} else if err != nil {
			return err
		}
		l.restart(t.StartEmpty, now)
		return nil
	})
	return err
}
