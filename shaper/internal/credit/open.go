package credit

import (
	"sync"

	"github.com/throttle/throttle/shaper/internal/algorithm"
)

// An opening lets any goroutine charge a key without the lock of its table's owner.
// The table shuts a key before it hands it to the owner, or looks at it itself.
//
// On two goroutines, that makes a Keyed twice as fast as tables under 64 locks.
type opening struct {
	mu     sync.Mutex // guards the limits of an open key
	openAs uint64     // the hash of an open key, or else 0. Only the owner writes it.
}

// Open opens k, unless its limits are shared or waited for. The owner must not use it
// again until the table returns it anew.
func (k *Key[W]) Open() {
	if k.leased == nil && k.Waiting == nil && !k.overflow {
		k.setOpenAs(k.id)
	}
}

func (k *Key[W]) shut() *Key[W] {
	if k.openAs != 0 {
		k.setOpenAs(0)
	}
	return k
}

func (o *opening) setOpenAs(hash uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.openAs = hash
}

// LockIfOpen returns the limits of an open key, and their lock, which is held. Any
// goroutine may call it at any time. If it returns nil, ask the owner.
func (t *Table[W]) LockIfOpen(hash uint64) (*algorithm.Set, *sync.Mutex) {
	k := t.index.guess(hash)
	if k == nil || hash == 0 {
		return nil, nil
	}
	k.mu.Lock()
	if k.openAs != hash {
		k.mu.Unlock()
		return nil, nil
	}
	return &k.local, &k.mu
}
