package credit

import (
	"cmp"
	"time"
	"unsafe"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/heap"
	"github.com/throttle/throttle/shaper/internal/lease"
)

// A Key is one key's limits, and what waits for them.
type Key[W any] struct {
	// These and the first limit's state fill one cache line, which is all that a decision on an open key loads.
	opening
	Set

	id   uint64 // the hash of its text or, for an overflow, its plan's id
	plan *Plan  // nil if it must be looked up again, which takes the key's Name

	// Waiting is set by the table's owner, and cleared by [Table.Release]. Meanwhile the key is not forgotten.
	Waiting *W

	overflow bool
	unranked bool // it is out of Table.rests, until it is released
}

// ID tells k from the other keys of its table. It changes when the Key is reused.
func (k *Key[W]) ID() uint64 { return k.id }

// IsOverflow reports whether k stands for all the keys of its plan that found the table full.
func (k *Key[W]) IsOverflow() bool { return k.overflow }

// Size is the memory that k takes, with its places in the index and the heap, which may be half empty.
func (k *Key[W]) Size() int64 {
	size := int64(unsafe.Sizeof(*k) + 2*(unsafe.Sizeof(slot(0))+unsafe.Sizeof(heap.Entry[*Key[W]]{})))
	if k.leased != nil {
		size += lease.KeyOverhead
	}
	return size
}

// A Name is the text of a key, and the text that [NamedPlans] are matched against.
// A Table keeps no reference to either.
type Name struct{ Key, Class string }

// A Table finds the [Key] for a hash, in bounded memory. Two of a million keys
// have the same hash, and so share a limit, about once in 40 million runs.
type Table[W any] struct {
	source *Source
	most   int
	linger time.Duration

	index index[W]
	rests heap.Heap[*Key[W]] // by the earliest that each may be at rest
	turn  uint32             // the number of the key that findRested last tried first

	perKey  *Plan
	named   *NamedPlans
	own     map[uint64]*Plan // by a key's hash, in place of named; nil stands for perKey
	started instant          // an empty start counts from here, for every key
	renamed instant          // when named was last replaced

	overflows  map[uint64]*Key[W] // by their ids
	inOverflow map[uint64]int     // how many units of each key wait in an overflow's queue
}

// Forgetting a key at rest changes no decision, but costs time if it comes back.
const (
	keepAtRest    = 4096    // a smaller table forgets nothing
	keepLingering = 1 << 18 // a larger one lets no key linger, so a flood of new keys takes under 45 MB
)

// NewTable returns a table for at most most keys. A key makes way for a new one
// once it has been at rest for linger.
func NewTable[W any](source *Source, most int, linger time.Duration) *Table[W] {
	t := &Table[W]{
		source: source, most: most, linger: linger, perKey: source.perKey, named: source.named, started: source.now(),
		own: map[uint64]*Plan{}, overflows: map[uint64]*Key[W]{}, inOverflow: map[uint64]int{},
	}
	t.index.grow()
	t.overflowOf(t.perKey)
	return t
}

// Len is how many keys are remembered.
func (t *Table[W]) Len() int { return t.index.len }

// Default has the limits of the keys that have none of their own.
func (t *Table[W]) Default() *Set { return &t.overflows[0].Set }

// NeedsNames is false if Add has no use for a key's Name.
func (t *Table[W]) NeedsNames() bool { return t.named.Len() > 0 || t.source.client != nil }

// WorthPrefetching is false for a table that stays in the processor's cache by itself.
func (t *Table[W]) WorthPrefetching() bool { return t.index.len >= 2048 }

// Prefetch speeds up Get for keys whose hashes have these low halves. It replaces
// each with a hint for GetHinted.
func (t *Table[W]) Prefetch(hashes []uint32) { t.index.prefetch(hashes) }

// Get returns a key, or nil if that takes Add.
func (t *Table[W]) Get(hash uint64) *Key[W] {
	if k := t.find(hash); k != nil && k.plan != nil {
		return k
	}
	return nil
}

func (t *Table[W]) find(hash uint64) *Key[W] {
	k, _ := t.index.find(hash)
	if k != nil {
		k.shut()
	}
	return k
}

// GetHinted is Get with no search, for a table that opens no key. It returns nil if the
// hint is wrong or 0. It saves only a fifteenth of a keyed pipe's time, but that keeps it at twice gawk's speed.
func (t *Table[W]) GetHinted(hash uint64, hint uint32) *Key[W] {
	if hint != 0 {
		if k := t.index.key(hint); k.id == hash && k.plan != nil {
			return k
		}
	}
	return nil
}

// ByID returns the key that has an ID, or nil if it has been forgotten.
func (t *Table[W]) ByID(id uint64) *Key[W] { return cmp.Or(t.find(id), t.overflows[id]) }

// Add returns a key that Get did not. If the table is full of busy keys, that is an overflow.
func (t *Table[W]) Add(hash uint64, name Name, now instant) *Key[W] {
	if k := t.find(hash); k != nil {
		t.Renew(k, name)
		return k
	}
	plan := t.planOf(hash, name)
	k := t.allocate(hash, now)
	if k == nil {
		return t.overflowOf(plan)
	}
	k.lag = 0
	t.start(k, plan, name)
	return k
}

// Peek returns the limits that a key has, or would get, without adding it.
func (t *Table[W]) Peek(hash uint64, name Name) *Set {
	k := t.find(hash)
	if k == nil {
		k = new(Key[W])
		t.start(k, t.planOf(hash, name), name)
	}
	t.Renew(k, name)
	return &k.Set
}

// overflowOf returns the key that stands for all those of a plan that find the table full.
func (t *Table[W]) overflowOf(plan *Plan) *Key[W] {
	k := t.overflows[plan.id]
	if k == nil {
		k = &Key[W]{id: plan.id, overflow: true}
		t.start(k, plan, overflowName(plan))
		t.overflows[plan.id] = k
	}
	return k
}

func overflowName(plan *Plan) Name { return Name{Key: "\x00overflow" + plan.own} }

// start gives k the state of a key that has sent nothing yet.
func (t *Table[W]) start(k *Key[W], plan *Plan, name Name) {
	if k.local.Rules != plan.local {
		k.local = algorithm.NewSet(plan.local)
	}
	k.local.Reset(t.source.config.StartEmpty, t.started)
	t.attach(k, plan, name)
}

// attach gives k the limits that its plan has in the store.
func (t *Table[W]) attach(k *Key[W], plan *Plan, name Name) {
	k.plan, k.leased = plan, nil
	if own, isShared := plan.inStore(); isShared {
		if k.leased = t.source.client.Key(name.Key, own); !k.overflow {
			k.leased.SetClass(name.Class)
		}
	}
}

// allocate returns a Key that is filed under hash, or nil.
func (t *Table[W]) allocate(hash uint64, now instant) *Key[W] {
	if len(t.inOverflow) > 0 && t.inOverflow[hash] > 0 {
		return nil // or else the key would overtake itself
	}
	if k := t.findRested(now); k != nil {
		t.index.rehash(k, hash)
		return k
	}
	if t.index.len >= t.most {
		return nil
	}
	k := t.index.add(hash)
	t.rests.Push(int64(now), k)
	return k
}

// findRested returns a key that may be forgotten, if there is one.
func (t *Table[W]) findRested(now instant) *Key[W] {
	by := now
	switch n := t.index.len; {
	case n >= min(t.most, keepLingering):
	case n >= keepAtRest:
		by -= t.linger
	default:
		return nil
	}
	// Where most keys rest, the next in turn will do, and the heap is spared.
	if t.turn++; int(t.turn) > t.index.len {
		t.turn = 1
	}
	if k := t.index.key(t.turn); k.Waiting == nil && k.shut().restsAt() <= by {
		return k
	}
	for t.rests.Len() > 0 && instant(t.rests.Top().Rank) <= by {
		switch k := t.rests.Top().Value.shut(); {
		case k.Waiting != nil:
			k.unranked = true
			t.rests.Pop()
		case k.restsAt() > by:
			t.rests.Rerank(int64(k.restsAt()))
		default:
			return k
		}
	}
	return nil
}

// Release says that nothing waits for k any more.
func (t *Table[W]) Release(k *Key[W]) {
	k.Waiting = nil
	if k.unranked {
		k.unranked = false
		t.rests.Push(0, k)
	}
}

// NoteQueued is told when a unit of the key with this hash joins (1) or leaves (-1) the queue of k.
func (t *Table[W]) NoteQueued(k *Key[W], hash uint64, change int) {
	if !k.overflow {
		return
	}
	if t.inOverflow[hash] += change; t.inOverflow[hash] == 0 {
		delete(t.inOverflow, hash)
	}
}

// Keys yields every key, the overflows included. The table may change meanwhile.
func (t *Table[W]) Keys(yield func(*Key[W]) bool) {
	for _, k := range t.overflows {
		if !yield(k) {
			return
		}
	}
	for i := 1; i <= t.index.len; i++ {
		if !yield(t.index.key(uint32(i)).shut()) {
			return
		}
	}
}
