package lease

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/store"
)

// storeTimeout is how long a store has for one load and swap.
const storeTimeout = time.Second

// A receipt is a ledger as a transaction left it.
type receipt struct {
	ledger
	roundTrip time.Duration
}

// transact applies change to the ledger in s, again if another process got
// there first. Unless it is nil, mend may first put back what s has lost.
func transact(ctx context.Context, s store.Store, mend func(*ledger), change func(*ledger, instant) error) (receipt, error) {
	for conflicts := 0; ; conflicts++ {
		r, done, err := attempt(ctx, s, mend, change)
		if done || err != nil {
			return r, err
		}
		if conflicts > 0 { // let the crowd thin out
			time.Sleep(rand.N(r.roundTrip<<min(conflicts, 4) + 1))
		}
	}
}

func attempt(ctx context.Context, s store.Store, mend func(*ledger), change func(*ledger, instant) error) (r receipt, done bool, err error) {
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
	if mend != nil {
		mend(&r.ledger)
	}
	now := r.tell(snapshot.Now)
	// Even a refusal is written if the clock has stepped back, or it would never end.
	refusal := change(&r.ledger, now)
	if !r.dirty {
		return r, true, refusal
	}
	state, err := r.encode()
	if err != nil {
		return r, false, store.Unusable(fmt.Errorf("%v: %w", s, err))
	}
	done, err = s.Swap(ctx, snapshot.Revision, state, arith.Add(max(r.restsAt(), r.kept, now)-now, keepRested))
	return r, done, cmp.Or(refusal, err)
}

// look returns the ledger in s and its time, and writes nothing.
func look(ctx context.Context, s store.Store) (ledger, instant, error) {
	r, err := transact(ctx, s, nil, func(l *ledger, _ instant) error {
		l.dirty = false
		return nil
	})
	return r.ledger, r.written, err
}
