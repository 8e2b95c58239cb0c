package lease

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/throttle/throttle/shaper/store"
)

// A stall is output that left long after it was charged; see [algorithm.Limits].
type stall struct {
	cost        Cost
	since, left instant
}

// A trip holds all that is needed at the store, and what comes of it. Every
// trip hands back the lease, and withdraws the claim.
type trip struct {
	terms        terms
	known        ledger
	joined, lost bool // lost: the store was away, and may have lost writes
	old          *lease
	claim        claim
	stall        stall
	request      *request
	edit         func(*ledger, instant)

	receipt
	lease   *lease
	retry   time.Duration
	claimed claim
	rival   bool // another process has had a lease since our last trip
}

func (t *trip) run() (err error) {
	t.receipt, err = transact(context.Background(), t.terms.Store, t.mend, t.business)
	if err != nil && !errors.Is(err, store.ErrUnusable) && !t.lost {
		// A broken connection, or our own SIGSTOP, is no outage. The first try
		// may have gone through, and a lease must not be handed back twice.
		t.old, t.lost = nil, true
		t.receipt, err = transact(context.Background(), t.terms.Store, t.mend, t.business)
	}
	return err
}

// mend puts back the ledger as we knew it, if the store has lost it.
func (t *trip) mend(l *ledger) {
	if t.known.written > l.written && (t.lost || l.limits == nil) {
		*l = t.known.clone()
		l.dirty = true
	}
}

func (t *trip) business(l *ledger, now instant) error {
	if t.joined {
		l.remind(t.known.limits, t.known.agreed, now)
	} else if err := l.join(t.terms, now); err != nil {
		return err
	}
	t.rival = t.joined && l.booked != t.known.booked
	l.takeBack(t.old)
	l.withdraw(t.claim)
	if t.stall.cost != (Cost{}) {
		l.set.Redate(t.stall.cost, t.stall.since, min(t.stall.left, now))
		l.dirty = true
	}
	if t.edit != nil {
		t.edit(l, now)
	}
	if accept := t.terms.Accept; accept != nil {
		if err := accept(l.limits); err != nil {
			return store.Unusable(fmt.Errorf("%v now holds the limit %v: %w", t.terms.Store, l.limits[0], err))
		}
	}
	if t.claimed = (claim{}); t.request != nil {
		before := l.claim
		if t.lease, t.retry = l.lend(*t.request, now); l.claim != before {
			t.claimed = l.claim
		}
	}
	return nil
}
