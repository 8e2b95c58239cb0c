package fairqueue

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/heap"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A Table finds the [Key] for a hash, in bounded memory. Two of a million keys
// have the same hash, and so share a limit, about once in 40 million runs.
//
// Its owner makes one call at a time, except of [Table.LockIfKnown].
type Table[T any] struct {
	// Total is the limits on all keys together, or nil if there are none.
	Total algorithm.Limits

	most   int
	linger time.Duration
	index  index[T]
	// rests ranks each key by the earliest that it may be at rest.
	rests heap.Heap[*Key[T]]
	turn  int // the number of the key that findRested last tried first

	standard class[T]             // of the keys that have no limits of their own
	classes  map[uint64]*class[T] // by the hash of their name

	overflowed int64
	inOverflow map[uint64]int // how many units of each key wait in an overflow's queue

	// Room for what Own and All return, so that they need not allocate.
	paced, withTotal algorithm.Pair
	shifted          algorithm.Shifted
}

// Forgetting a key at rest changes no decision, but costs time if it comes back.
const (
	keepAtRest    = 4096    // a smaller table forgets nothing
	keepLingering = 1 << 18 // a larger one lets no key linger, so a flood of new keys takes under 40 MB
)

// NewTable returns a table for at most most keys, under no limit until Update.
// If most is 0, all units have one key. A key makes way for a new one once it
// has been at rest for linger.
func NewTable[T any](most int, linger time.Duration) *Table[T] {
	t := &Table[T]{
		most:       most,
		linger:     linger,
		classes:    map[uint64]*class[T]{},
		inOverflow: map[uint64]int{},
	}
	t.standard.init(algorithm.NewRules(nil, false))
	t.index.grow()
	return t
}

func (c *class[T]) init(rules *algorithm.Rules) {
	c.fresh = algorithm.NewSet(rules)
	c.overflow = Key[T]{class: c, set: algorithm.NewSet(rules)}
}

// AddClass gives the keys of one class rules of their own.
func (t *Table[T]) AddClass(name uint64, rules *algorithm.Rules) {
	c := new(class[T])
	c.init(rules)
	t.classes[name] = c
}

func (t *Table[T]) classOf(name uint64) *class[T] {
	if c := t.classes[name]; c != nil {
		return c
	}
	return &t.standard
}

// Len is how many keys are remembered.
func (t *Table[T]) Len() int { return t.index.len }

// Overflowed counts the calls of Add that found the table full.
func (t *Table[T]) Overflowed() int64 { return t.overflowed }

// Rules are those of the keys that are in no class.
func (t *Table[T]) Rules() *algorithm.Rules { return t.standard.fresh.Rules }

// Prefetch speeds up the calls of Get for a batch.
func (t *Table[T]) Prefetch(batch []Item[T]) { t.index.prefetch(batch) }

// Get returns a key that is remembered, or nil.
func (t *Table[T]) Get(hash uint64) *Key[T] {
	if t.most == 0 {
		return &t.standard.overflow
	}
	k, _ := t.index.find(hash)
	return k
}

// LockIfKnown returns a key, locked. Any number of goroutines may call it, during
// Get and Add too. It returns nil if the key is unknown or for the owner only, and
// may do so while slots are being moved. The owner then has to Get the key.
func (t *Table[T]) LockIfKnown(hash uint64) *Key[T] {
	k := t.index.guess(hash)
	if k == nil {
		return nil
	}
	k.Lock()
	if k.hash != hash || k.extra != nil && k.extra.ownerOnly {
		k.Unlock()
		return nil
	}
	return k
}

// Add returns a Key for a hash that Get did not find. If the table is full of
// busy keys, that is the one which the class's newcomers share; its Hash is 0.
func (t *Table[T]) Add(hash, className uint64, now Instant) *Key[T] {
	c := t.classOf(className)
	k := t.allocate(hash, now)
	if k == nil {
		t.overflowed++
		return &c.overflow
	}
	k.class, k.extra, k.lag = c, nil, 0
	k.set.CopyFrom(&c.fresh)
	k.Unlock()
	return k
}

// Fresh returns a copy of the limits that a new key of the class would get.
func (t *Table[T]) Fresh(className uint64) *algorithm.Set { return t.classOf(className).fresh.Clone() }

// allocate returns a locked Key that is filed under hash, or nil.
func (t *Table[T]) allocate(hash uint64, now Instant) *Key[T] {
	if len(t.inOverflow) > 0 && t.inOverflow[hash] > 0 {
		return nil // or else the key would overtake itself
	}
	var k *Key[T]
	switch n := t.index.len; {
	case n >= min(t.most, keepLingering):
		k = t.findRested(now)
	case n >= keepAtRest:
		k = t.findRested(now - t.linger)
	}
	if k != nil {
		t.index.rehash(k, hash)
	} else if t.index.len < t.most {
		k = t.index.add(hash)
		t.rests.Push(int64(now), k)
	}
	return k
}

// findRested returns a locked key that has been as good as new since by, if there is one.
func (t *Table[T]) findRested(by Instant) *Key[T] {
	// Where most keys rest, the next in turn will do, and the heap is spared.
	t.turn++
	if t.turn > t.index.len {
		t.turn = 1
	}
	if k := t.index.key(t.turn); t.lockIfRested(k, by) <= by {
		return k
	}
	for t.rests.Len() > 0 && Instant(t.rests.Top().Rank) <= by {
		k := t.rests.Top().Value
		if k.Waiting() {
			k.backlog.unranked = true // until its queue is empty
			t.rests.Pop()
			continue
		}
		rests := t.lockIfRested(k, by)
		if rests <= by {
			return k
		}
		t.rests.Rerank(int64(rests))
	}
	return nil
}

// lockIfRested says when k will be at rest, and leaves it locked if that is no later than by.
func (t *Table[T]) lockIfRested(k *Key[T], by Instant) Instant {
	k.Lock()
	rests := t.Own(k).RestsAt()
	if k.backlog != nil { // even an empty one is still in the schedule
		rests = max(rests, arith.Add(by, algorithm.CatchUp))
	}
	if rests > by {
		k.Unlock()
	}
	return rests
}

// noteQueued is told when a unit joins (1) or leaves (-1) the queue of k.
func (t *Table[T]) noteQueued(k *Key[T], hash uint64, change int) {
	if k.backlog.unranked && !k.Waiting() {
		k.backlog.unranked = false
		t.rests.Push(0, k)
	}
	if k != &k.class.overflow || t.most == 0 {
		return
	}
	t.inOverflow[hash] += change
	if t.inOverflow[hash] == 0 {
		delete(t.inOverflow, hash)
	}
}

// Own returns the limits of k alone. They are good until the next call of Own or All.
func (t *Table[T]) Own(k *Key[T]) algorithm.Limits {
	if k.extra == nil && k.lag == 0 {
		return &k.set
	}
	return t.combine(k)
}

func (t *Table[T]) combine(k *Key[T]) algorithm.Limits {
	var own algorithm.Limits = &k.set
	if shared := k.Shared(); shared != nil {
		own = shared
	}
	if k.Paced() {
		t.paced = algorithm.Pair{First: k.extra.pace, Second: own}
		own = &t.paced
	}
	if k.lag != 0 {
		t.shifted = algorithm.Shifted{Limits: own, Ahead: -k.lag}
		own = &t.shifted
	}
	return own
}

// All is Own together with Total.
func (t *Table[T]) All(k *Key[T]) algorithm.Limits {
	switch {
	case t.Total == nil:
		return t.Own(k)
	case len(k.set.List) == 0 && k.extra == nil:
		return t.Total
	}
	t.withTotal = algorithm.Pair{First: t.Own(k), Second: t.Total}
	return &t.withTotal
}

// Keys yields every key, and those that serve the overflow.
func (t *Table[T]) Keys(yield func(*Key[T]) bool) {
	for c := range t.allClasses {
		if !yield(&c.overflow) {
			return
		}
	}
	t.index.all(yield)
}

func (t *Table[T]) allClasses(yield func(*class[T]) bool) {
	if !yield(&t.standard) {
		return
	}
	for _, c := range t.classes {
		if !yield(c) {
			return
		}
	}
}

// SizeQueues sets how much each key may queue, by its limits.
func (t *Table[T]) SizeQueues(size func(limit.List) limit.Cost) {
	for c := range t.allClasses {
		c.queueSize = size(c.fresh.Limits)
	}
}

// Reset returns every key to its starting state.
func (t *Table[T]) Reset(empty bool, now Instant) {
	for c := range t.allClasses {
		c.fresh.Reset(empty, now)
	}
	for k := range t.Keys {
		k.set.CopyFrom(&k.class.fresh)
		if k.extra != nil {
			k.extra.pace = nil
		}
	}
	t.rerank()
}

// Update replaces the rules of the keys that are in no class.
func (t *Table[T]) Update(rules *algorithm.Rules, now Instant) {
	t.standard.fresh.Update(rules, now)
	for k := range t.Keys {
		if k.class == &t.standard {
			k.set.Update(rules, now-k.lag)
		}
	}
	t.rerank()
}

// rerank follows a change after which any key may be at rest.
func (t *Table[T]) rerank() {
	entries := t.rests.Entries()
	for i := range entries {
		entries[i].Rank = 0
	}
}
