package shaper

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/throttle/throttle/shaper/store"
)

const (
	// storeTimeout is how long a store has for one load and swap.
	storeTimeout = time.Second
	// keepRested is how long a store keeps limits that are at rest. It is
	// longer than poll, so that those who wait see a reset.
	keepRested = time.Second
)

// A ledger is a set of limits as a store holds it. Like a set it is plain, and
// all of its instants are by the store's clock. The zero value is an empty store.
type ledger struct {
	limits []Limit
	set    set

	agreed  instant       // when the limits were last replaced or reset
	booked  instant       // when the latest lease opens; none opens before
	written instant       // the time of the latest write
	skew    time.Duration // how far the store's clock has stepped back

	dirty bool
}

// tell turns a reading of the store's clock into the ledger's time, which
// never moves back while anything depends on it.
func (l *ledger) tell(reading time.Time) instant {
	now := plus(unixInstant(reading), l.skew)
	if now < l.written {
		l.skew, now, l.dirty = l.skew+l.written-now, l.written, true
	}
	if l.skew > 0 && l.restsAt() <= now { // windows can align with Unix time again
		now -= l.skew
		clear(l.set.states)
		l.booked, l.skew, l.dirty = 0, 0, true
	}
	l.written = now
	return now
}

func (l *ledger) restsAt() instant { return max(l.set.restsAt(), l.booked) }

// join settles which limits hold when a process brings t.
func (l *ledger) join(t terms, now instant) error {
	switch {
	case l.limits == nil && t.given == nil:
		return store.Unusable(fmt.Errorf("%v holds no limit, and none was given", t.Store))
	case l.limits != nil && t.accept(l.limits):
		return nil
	case l.restsAt() > now:
		return &ConflictError{t.Store.String(), l.limits, t.given}
	}
	l.revise(t.resolved, now)
	l.restart(t.startEmpty, now)
	return nil
}

// remind puts back the limits that a process knows, if the store has forgotten
// them or has them from a process that missed a change.
func (l *ledger) remind(limits []Limit, agreed, now instant) {
	if l.limits == nil || l.agreed < agreed {
		l.revise(limits, now)
		l.agreed = agreed
	}
}

// revise replaces the limits, which carry on from the old ones.
func (l *ledger) revise(limits []Limit, now instant) {
	l.limits, l.set = limits, l.set.successor(newSet(limits, false).rules, max(now, l.booked))
	l.agreed, l.dirty = max(now, l.agreed+1), true
}

func (l *ledger) restart(empty bool, now instant) {
	l.set.reset(empty, now)
	l.agreed, l.booked, l.dirty = max(now, l.agreed+1), 0, true
}

func (l ledger) clone() ledger {
	l.set = *l.set.clone()
	return l
}

// A receipt is a ledger as a transaction left it.
type receipt struct {
	ledger
	roundTrip time.Duration
}

// transact applies change to the ledger in s, again if another process got
// there first. If s has lost writes, it goes on from the newer ledger, survivor.
func transact(ctx context.Context, s store.Store, survivor *ledger, change func(*ledger, instant) error) (receipt, error) {
	for conflicts := 0; ; conflicts++ {
		r, done, err := attempt(ctx, s, survivor, change)
		if done || err != nil {
			return r, err
		}
		if conflicts > 0 { // let the crowd thin out
			time.Sleep(rand.N(r.roundTrip<<min(conflicts, 4) + 1))
		}
	}
}

func attempt(ctx context.Context, s store.Store, survivor *ledger, change func(*ledger, instant) error) (r receipt, done bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	start := time.Now()
	snapshot, err := s.Load(ctx)
	r.roundTrip = time.Since(start)
	if err != nil {
		return r, false, err
	}
	if r.ledger, err = decodeLedger(snapshot.State); err != nil {
		return r, false, store.Unusable(fmt.Errorf("%v: the state is damaged (%w); remove it to start afresh", s, err))
	}
	if survivor != nil && survivor.written > r.written {
		r.ledger = survivor.clone()
		r.dirty = true
	}
	now := r.tell(snapshot.Now)
	if err := change(&r.ledger, now); err != nil || !r.dirty {
		return r, true, err
	}
	state, err := r.encode()
	if err != nil {
		return r, false, store.Unusable(fmt.Errorf("%v: %w", s, err))
	}
	done, err = s.Swap(ctx, snapshot.Revision, state, plus(max(r.restsAt()-now, 0), keepRested))
	return r, done, err
}

// look returns the ledger in s and its time, and writes nothing.
func look(ctx context.Context, s store.Store) (ledger, instant, error) {
	r, err := transact(ctx, s, nil, func(l *ledger, _ instant) error {
		l.dirty = false
		return nil
	})
	return r.ledger, r.written, err
}
