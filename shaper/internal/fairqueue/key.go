package fairqueue

import (
	"sync"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A Key is one key's limits and queue.
type Key[T any] struct {
	// What every decision reads comes first, to share cache lines.
	hash uint64
	// Mutex guards the hash, the set and extra against the callers of [Table.LockIfKnown].
	sync.Mutex
	set     algorithm.Set
	extra   *extra        // nil for most keys
	lag     time.Duration // how far its own clock is behind the table's
	backlog *backlog[T]   // nil unless units wait
	class   *class[T]
}

// extra holds what only some keys have.
type extra struct {
	shared algorithm.Limits // in place of the key's set
	pace   *algorithm.Pace  // on top of it

	ownerOnly bool // see [Key.SetOwnerOnly]
}

// A class is the keys that have the same limits.
type class[T any] struct {
	fresh     algorithm.Set // the state of a key that has sent nothing since the start
	queueSize limit.Cost    // the most that one key may queue
	overflow  Key[T]        // serves all its keys that find the table full
}

// Hash is the hash of the key's text. It changes when the Key is reused.
func (k *Key[T]) Hash() uint64 { return k.hash }

// Set is the key's own limits, in this process.
func (k *Key[T]) Set() *algorithm.Set { return &k.set }

// Share has the key judged by limits in place of its Set, until it is forgotten.
func (k *Key[T]) Share(limits algorithm.Limits) { k.extend().shared = limits }

// Shared returns what was given to Share, or nil.
func (k *Key[T]) Shared() algorithm.Limits {
	if k.extra == nil {
		return nil
	}
	return k.extra.shared
}

// Paced reports whether the key has an adaptive pace.
func (k *Key[T]) Paced() bool { return k.extra != nil && k.extra.pace != nil }

// Pace returns the key's adaptive pace, which applies on top of its limits.
func (k *Key[T]) Pace() *algorithm.Pace {
	if k.extend().pace == nil {
		k.extra.pace = new(algorithm.Pace)
	}
	return k.extra.pace
}

// SetOwnerOnly says whether [Table.LockIfKnown] is to keep away from k, so that the table's
// owner can use it unlocked.
func (k *Key[T]) SetOwnerOnly(ownerOnly bool) {
	k.Lock()
	defer k.Unlock()
	if ownerOnly || k.extra != nil {
		k.extend().ownerOnly = ownerOnly
	}
}

func (k *Key[T]) extend() *extra {
	if k.extra == nil {
		k.extra = new(extra)
	}
	return k.extra
}

// Snapshot returns a copy of the key's own limits, to ask questions of.
func (k *Key[T]) Snapshot() algorithm.Limits {
	return &algorithm.Shifted{Limits: k.set.Clone(), Ahead: -k.lag}
}

// Waiting reports whether any of the key's units are queued.
func (k *Key[T]) Waiting() bool { return k.backlog != nil && k.backlog.head != nil }

// queued is the memory that the key's queue holds.
func (k *Key[T]) queued() int64 {
	if k.backlog == nil {
		return 0
	}
	return k.backlog.size
}
