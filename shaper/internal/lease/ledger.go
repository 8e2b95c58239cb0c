package lease

import (
	"fmt"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/store"
)

const (
	// keepRested is how long a store keeps limits that are at rest. It is
	// longer than poll, so that those who wait see a reset.
	keepRested = time.Second
	// keepNews is how long it keeps what a process could not know otherwise:
	// that the limits were changed, or that their empty start is over.
	keepNews = 24 * time.Hour
)

// A ledger is a set of limits as a store holds it. Like a set it is plain, and
// all of its instants are by the store's clock. The zero value is an empty store.
type ledger struct {
	limits []Limit
	set    algorithm.Set

	agreed  instant       // when the limits were last replaced or reset
	booked  instant       // when the latest lease opens; none opens before
	written instant       // the time of the latest write
	skew    time.Duration // how far the store's clock has stepped back

	kept  instant // the store keeps the ledger until then, at least
	claim claim

	dirty bool
}

// tell turns a reading of the store's clock into the ledger's time, which
// never moves back while anything depends on it.
func (l *ledger) tell(reading time.Time) instant {
	now := arith.Add(algorithm.InstantOf(reading), l.skew)
	if now < l.written {
		l.skew, now, l.dirty = l.skew+l.written-now, l.written, true
	}
	if l.skew > 0 && l.restsAt() <= now { // windows can align with Unix time again
		now -= l.skew
		l.set.Refill()
		l.booked, l.skew, l.claim, l.dirty = 0, 0, claim{}, true
	}
	l.written = now
	return now
}

func (l *ledger) restsAt() instant { return max(l.set.RestsAt(), l.booked) }

// join settles which limits hold when a process brings t.
func (l *ledger) join(t terms, now instant) error {
	if t.StartEmpty {
		l.keepNews(now)
	}
	switch {
	case l.limits == nil && t.given == nil:
		return store.Unusable(fmt.Errorf("%v holds no limit, and none was given", t.Store))
	case l.limits != nil && t.accept(l.limits):
		return nil
	case l.restsAt() > now:
		return &ConflictError{t.Store.String(), l.limits, t.given}
	}
	l.revise(t.resolved, now)
	l.restart(t.StartEmpty, now)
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
	l.limits = limits
	l.set.Update(algorithm.NewRules(limits, false), max(now, l.booked))
	l.agreed, l.dirty = max(now, l.agreed+1), true
}

// change is revise at a user's wish, which processes that are idle must hear of too.
func (l *ledger) change(limits []Limit, now instant) {
	l.revise(limits, now)
	l.keepNews(now)
}

func (l *ledger) keepNews(now instant) { l.kept, l.dirty = now+keepNews, l.limits != nil }

func (l *ledger) restart(empty bool, now instant) {
	l.set.Reset(empty, now)
	l.agreed, l.booked, l.claim, l.dirty = max(now, l.agreed+1), 0, claim{}, true
}

func (l ledger) clone() ledger {
	l.set = *l.set.Clone()
	return l
}
