package credit

import "sync/atomic"

// An index finds a Key by its hash, by linear probing. For a million keys it
// takes a third of a map's memory, and a lookup touches one slot and one Key.
//
// It has one writer. Other goroutines may call guess meanwhile.
type index[W any] struct {
	arrays[W]
	published atomic.Pointer[arrays[W]] // a copy of arrays, for guess
	len       int
	warmed    uint64 // keeps the compiler from dropping the loads in prefetch
}

// arrays are replaced together when the index grows.
type arrays[W any] struct {
	slots  []atomic.Uint64 // a power of two, at most two thirds full
	chunks [][]Key[W]      // not pointers to arrays, whose nil check would load another cache line
}

// A slot holds the low half of a hash, to skip other keys without loading them,
// and the Key's number, from 1. An empty slot is 0.
type slot uint64

func slotOf(hash uint64, number uint32) slot { return slot(hash<<32 | uint64(number)) }
func (s slot) hash() uint32                  { return uint32(s >> 32) }
func (s slot) number() uint32                { return uint32(s) }

// Keys are allocated in chunks, so that they never move. This many fill whole
// pages, so no key straddles more cache lines than it must.
const chunkSize = 512

func (a *arrays[W]) slot(i int) slot      { return slot(a.slots[i].Load()) }
func (a *arrays[W]) home(hash uint32) int { return int(hash) & (len(a.slots) - 1) }
func (a *arrays[W]) after(i int) int      { return (i + 1) & (len(a.slots) - 1) }

func (a *arrays[W]) key(number uint32) *Key[W] {
	return &a.chunks[(number-1)/chunkSize][(number-1)%chunkSize]
}

// probe returns the first slot from i on that is empty or has this half of a hash, and its place.
func (a *arrays[W]) probe(hash uint32, i int) (slot, int) {
	for {
		if s := a.slot(i); s.hash() == hash || s == 0 {
			return s, i
		}
		i = a.after(i)
	}
}

// find returns the Key with this hash and the place of its slot, or nil.
func (x *index[W]) find(hash uint64) (*Key[W], int) {
	half := uint32(hash)
	for s, i := x.probe(half, x.home(half)); s != 0; s, i = x.probe(half, x.after(i)) {
		if k := x.key(s.number()); k.id == hash {
			return k, i
		}
	}
	return nil, 0
}

// guess returns a Key that probably has this hash, or nil. It may miss a key
// whose slot is being moved.
func (x *index[W]) guess(hash uint64) *Key[W] {
	a := x.published.Load()
	if s, _ := a.probe(uint32(hash), a.home(uint32(hash))); s != 0 {
		return a.key(s.number())
	}
	return nil
}

// add returns a new Key.
func (x *index[W]) add(hash uint64) *Key[W] {
	// While the table is small, room to spare saves most second probes.
	if n := x.len + 1; min(8*n, max(3*n/2, 1<<12)) > len(x.slots) {
		x.grow()
	}
	if x.len%chunkSize == 0 {
		x.chunks[x.len/chunkSize] = make([]Key[W], chunkSize)
	}
	x.len++
	k := x.key(uint32(x.len))
	k.id = hash
	x.insert(slotOf(hash, uint32(x.len)))
	return k
}

// rehash files k under another hash.
func (x *index[W]) rehash(k *Key[W], hash uint64) {
	_, gap := x.find(k.id)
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
	k.id = hash
	x.insert(slotOf(hash, number))
}

func (x *index[W]) insert(s slot) {
	i := x.home(s.hash())
	for x.slot(i) != 0 {
		i = x.after(i)
	}
	x.slots[i].Store(uint64(s))
}

// grow doubles the slots, or makes the first.
func (x *index[W]) grow() {
	old := x.arrays
	size := max(8, 2*len(old.slots))
	grown := &arrays[W]{make([]atomic.Uint64, size), make([][]Key[W], size/chunkSize+1)}
	copy(grown.chunks, old.chunks)
	x.arrays = *grown
	for i := range old.slots {
		if s := old.slot(i); s != 0 {
			x.insert(s)
		}
	}
	x.published.Store(grown)
}

// prefetch brings some keys into the processor's cache. Here it can wait for many
// at once, where judging them would make it wait for each in turn.
func (x *index[W]) prefetch(hashes []uint32) {
	// Each step is a loop of its own, as a mispredicted probe would cut the overlap short.
	var sum uint64
	for _, hash := range hashes {
		sum += uint64(x.slot(x.home(hash)))
	}
	for i, hash := range hashes {
		s, _ := x.probe(hash, x.home(hash))
		hashes[i] = max(1, s.number())
	}
	for _, number := range hashes {
		k := x.key(number)
		sum += uint64(k.local.State(0).Used) + k.id // one field in each cache line
	}
	x.warmed = sum
}
