package fairqueue

import "sync/atomic"

// An index finds a Key by its hash, by linear probing. For a million keys it
// takes a third of a map's memory, and a lookup touches one slot and one Key.
//
// It has one writer. Other goroutines may call guess meanwhile.
type index[T any] struct {
	arrays[T]
	published atomic.Pointer[arrays[T]] // a copy of arrays, for guess
	len       int
	warmed    int64 // keeps the compiler from dropping the loads in prefetch
}

// arrays are replaced together when the index grows.
type arrays[T any] struct {
	slots  []atomic.Uint64 // each is a slot; a power of two, at most two thirds full
	chunks [][]Key[T]      // not pointers to arrays, whose nil check would load another cache line
}

// A slot holds the low half of a hash, to skip other keys without loading them,
// and the Key's place in chunks, from 1. An empty slot is 0.
type slot uint64

func slotOf(hash uint64, number int) slot { return slot(hash<<32 | uint64(number)) }
func (s slot) hash() uint32               { return uint32(s >> 32) }
func (s slot) number() int                { return int(uint32(s)) }

// Keys are allocated in chunks, so that they never move. This many fill whole pages.
const chunkSize = 512

func (a *arrays[T]) slot(i int) slot      { return slot(a.slots[i].Load()) }
func (a *arrays[T]) home(hash uint32) int { return int(hash) & (len(a.slots) - 1) }
func (a *arrays[T]) after(i int) int      { return (i + 1) & (len(a.slots) - 1) }

func (a *arrays[T]) key(number int) *Key[T] {
	i := uint(number - 1)
	return &a.chunks[i/chunkSize][i%chunkSize]
}

// probe returns the first slot from i on that is empty or has this half of a hash, and its place.
func (a *arrays[T]) probe(hash uint32, i int) (slot, int) {
	for {
		if s := a.slot(i); s.hash() == hash || s == 0 {
			return s, i
		}
		i = a.after(i)
	}
}

// find returns the Key with this hash and the place of its slot, or nil.
func (x *index[T]) find(hash uint64) (*Key[T], int) {
	half := uint32(hash)
	for s, i := x.probe(half, x.home(half)); s != 0; s, i = x.probe(half, x.after(i)) {
		if k := x.key(s.number()); k.hash == hash {
			return k, i
		}
	}
	return nil, 0
}

// guess returns a Key that probably has this hash, or nil. It may miss a key
// whose slot is being moved.
func (x *index[T]) guess(hash uint64) *Key[T] {
	a := x.published.Load()
	if s, _ := a.probe(uint32(hash), a.home(uint32(hash))); s != 0 {
		return a.key(s.number())
	}
	return nil
}

// add returns a new Key, locked.
func (x *index[T]) add(hash uint64) *Key[T] {
	// While the table is small, room to spare saves most second probes.
	if n := x.len + 1; min(8*n, max(3*n/2, 1<<12)) > len(x.slots) {
		x.grow()
	}
	if x.len%chunkSize == 0 {
		x.chunks[x.len/chunkSize] = make([]Key[T], chunkSize)
	}
	x.len++
	k := x.key(x.len)
	k.Lock()
	k.hash = hash
	x.insert(slotOf(hash, x.len))
	return k
}

// rehash files k, which is locked, under another hash.
func (x *index[T]) rehash(k *Key[T], hash uint64) {
	_, gap := x.find(k.hash)
	number := x.slot(gap).number()
	// A gap would hide the slots behind it, so move up each one whose search passes it.
	mask := len(x.slots) - 1
	for i := x.after(gap); x.slot(i) != 0; i = x.after(i) {
		if s := x.slot(i); (i-x.home(s.hash()))&mask >= (i-gap)&mask {
			x.slots[gap].Store(uint64(s))
			gap = i
		}
	}
	x.slots[gap].Store(0)
	k.hash = hash
	x.insert(slotOf(hash, number))
}

func (x *index[T]) insert(s slot) {
	i := x.home(s.hash())
	for x.slot(i) != 0 {
		i = x.after(i)
	}
	x.slots[i].Store(uint64(s))
}

// grow doubles the slots, or makes the first.
func (x *index[T]) grow() {
	old := x.arrays
	size := max(8, 2*len(old.slots))
	grown := &arrays[T]{make([]atomic.Uint64, size), make([][]Key[T], size/chunkSize+1)}
	copy(grown.chunks, old.chunks)
	x.arrays = *grown
	for i := range old.slots {
		if s := old.slot(i); s != 0 {
			x.insert(s)
		}
	}
	x.published.Store(grown)
}

func (x *index[T]) all(yield func(*Key[T]) bool) {
	for i := range x.len {
		if !yield(x.key(i + 1)) {
			return
		}
	}
}

// prefetch brings the keys of a batch into the cache, and leaves a guess in each
// item's Key. Here the processor can wait for many at once, where judging them
// would make it wait for each in turn.
func (x *index[T]) prefetch(batch []Item[T]) {
	if x.len < 2048 || len(batch) == 1 {
		return // they are there already, or there is nothing to overlap
	}
	var sum int64
	for i := range batch {
		sum += int64(x.slot(x.home(uint32(batch[i].Hash))))
	}
	// Each step is a loop of its own, as a mispredicted probe would cut the overlap short.
	for i := range batch {
		hash := uint32(batch[i].Hash)
		s, _ := x.probe(hash, x.home(hash))
		batch[i].Key = x.key(max(1, s.number()))
	}
	for i := range batch {
		k := batch[i].Key
		sum += int64(k.hash) + int64(k.set.State(0).End) + int64(k.lag)
	}
	x.warmed = sum
}
