package shaper

import (
	"sync"

	"github.com/throttle/throttle/shaper/internal/credit"
)

// A shard is some of the keys of a [Keyed], under a lock of their own.
type shard struct {
	sync.Mutex
	keys   *credit.Table[keyWaiters]
	closed bool
	// spare is the list that was last let go. If its key comes straight back,
	// the list still knows how late it woke, and makes that good.
	spare *keyWaiters
	_     [32]byte // a cache line for each shard
}

type keyState = credit.Key[keyWaiters]

// keyWaiters is the callers that are in Wait for one key.
type keyWaiters struct {
	*waitList
	id       uint64 // of the key
	callers  int    // one that is asking a store is not yet on the list
	answered func() // the sleeper's Wake
}

func nameOf(key string) credit.Name { return credit.Name{Key: key, Class: key} }

func (sh *shard) find(hash uint64, key string, now instant) *keyState {
	if state := sh.keys.Get(hash); state != nil {
		return state
	}
	return sh.keys.Add(hash, nameOf(key), now)
}

// enter counts a caller of Wait. Until it leaves, its key is not forgotten.
func (sh *shard) enter(state *keyState, clock *clock) *keyWaiters {
	if state.Waiting == nil {
		w := sh.spare
		if sh.spare = nil; w == nil {
			w = &keyWaiters{waitList: newWaitList(&sh.Mutex, clock)}
			w.answered = w.sleeper.Wake
		}
		if w.id != state.ID() {
			w.id, w.left, w.woke = state.ID(), 0, 0
		}
		w.closed = sh.closed
		state.Waiting = w
	}
	state.Waiting.callers++
	return state.Waiting
}

func (sh *shard) leave(state *keyState) {
	if state.Waiting.callers--; state.Waiting.callers == 0 {
		sh.spare = state.Waiting
		sh.keys.Release(state)
	}
}

// wakeAll has the first waiter of every key judged anew.
func (sh *shard) wakeAll() {
	for state := range sh.keys.Keys {
		if state.Waiting != nil {
			state.Waiting.closed = sh.closed
			state.Waiting.wake()
		}
	}
}

func (sh *shard) close() {
	sh.closed = true
	sh.wakeAll()
}
