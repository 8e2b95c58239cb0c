package shaper

import (
	"context"
	"errors"
	"time"

	"github.com/throttle/throttle/shaper/store"
)

// A stall is output that left long after it was charged; see [set.settle].
type stall struct {
	cost        Cost
	since, left instant
}

// A trip holds all that is needed at the store, and what comes of it. Every
// trip hands back the lease.
type trip struct {
	terms        terms
	known        ledger
	joined, lost bool // lost: the store was away, and may have lost writes
	old          *lease
	stall        stall
	request      *request
	edit         func(*ledger, instant)

	receipt
	lease *lease
	retry time.Duration
	rival bool // another process has had a lease since our last trip
}

func (t *trip) run() (err error) {
	var survivor *ledger
	if t.lost {
		survivor = &t.known
	}
	t.receipt, err = transact(context.Background(), t.terms.Store, survivor, t.business)
	if err != nil && !errors.Is(err, store.ErrUnusable) && !t.lost {
		// A broken connection, or our own SIGSTOP, is no outage. The first try
		// may have gone through, and a lease must not be handed back twice.
		t.old = nil
		t.receipt, err = transact(context.Background(), t.terms.Store, &t.known, t.business)
	}
	return err
}

func (t *trip) business(l *ledger, now instant) error {
	if t.joined {
		l.remind(t.known.limits, t.known.agreed, now)
	} else if err := l.join(t.terms, now); err != nil {
		return err
	}
	t.rival = t.joined && l.booked != t.known.booked
	l.takeBack(t.old)
	if t.stall.cost != (Cost{}) {
		l.set.settle(t.stall.cost, t.stall.since, min(t.stall.left, now))
		l.dirty = true
	}
	if t.edit != nil {
		t.edit(l, now)
	}
	if t.request != nil {
		t.lease, t.retry = l.lend(*t.request, now)
	}
	return nil
}
