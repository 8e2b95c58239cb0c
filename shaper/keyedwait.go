package shaper

import (
	"context"
	"hash/maphash"

	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// keyWaiters is the callers that are in Wait for one key.
type keyWaiters struct {
	*waitList
	id       uint64 // of the key
	callers  int    // one that is asking a store is not yet on the list
	answered func() // the sleeper's Wake
}

// Wait is [Limiter.Wait] for one key. Other keys are not held up.
func (k *Keyed) Wait(ctx context.Context, key string, n int) error {
	if k.config.Textbook {
		return errTextbookWaits
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	state := k.find(maphash.String(k.seed, key), key, k.clock.now())
	waiters := k.enter(state)
	defer k.leave(state)
	return waiters.waitFor(ctx, func() *credit.Set {
		k.keys.Renew(state, nameOf(key))
		state.OnAnswer(waiters.answered)
		return &state.Set
	}, n)
}

// enter counts a caller of Wait. Until it leaves, its key is neither forgotten nor opened.
func (k *Keyed) enter(state *credit.Key[keyWaiters]) *keyWaiters {
	if state.Waiting == nil {
		spare := k.spareFor(state)
		w := *spare
		if *spare = nil; w == nil {
			w = &keyWaiters{waitList: newWaitList(&k.mu, k.clock)}
			w.answered = w.sleeper.Wake
		}
		if w.id != state.ID() {
			w.id, w.left, w.woke = state.ID(), 0, 0
		}
		w.closed = k.closed
		state.Waiting = w
	}
	state.Waiting.callers++
	return state.Waiting
}

func (k *Keyed) leave(state *credit.Key[keyWaiters]) {
	if state.Waiting.callers--; state.Waiting.callers == 0 {
		*k.spareFor(state) = state.Waiting
		k.keys.Release(state)
	}
}

func (k *Keyed) spareFor(state *credit.Key[keyWaiters]) **keyWaiters {
	return &k.spare[state.ID()%uint64(len(k.spare))]
}

func (k *Keyed) refuseBehindWaiters(state *credit.Key[keyWaiters], n int, now instant) Decision {
	d := Decision{Limit: state.Capacity(), RetryAfter: Never}
	waiters := k.enter(state) // a forecast may ask the store
	defer k.leave(state)
	d.Reset = waiters.next(context.Background(), &state.Set, limit.InAll(d.Limit), now)
	if c := limit.InAll(int64(n)); n >= 0 && !state.Oversize(c) {
		d.RetryAfter = max(1, waiters.next(context.Background(), &state.Set, c, now))
	}
	return d
}

// wakeAll has the first waiter of every key judged anew. It leaves every key shut.
func (k *Keyed) wakeAll() {
	for state := range k.keys.Keys {
		if state.Waiting != nil {
			state.Waiting.closed = k.closed
			state.Waiting.wake()
		}
	}
}
