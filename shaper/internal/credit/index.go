package credit

// An index finds a Key by its hash, by linear probing. For a million keys it
// takes a third of a map's memory, and a lookup touches one slot and one Key.
type index[W any] struct {
	slots  []slot     // a power of two, at most two thirds full
	chunks [][]Key[W] // not pointers to arrays, whose nil check would load another cache line
	len    int
	warmed uint64 // keeps the compiler from dropping the loads in prefetch
}

// A slot holds the low half of a hash, to skip other keys without loading them,
// and the Key's number, from 1. An empty slot is zero.
type slot struct{ hash, number uint32 }

// Keys are allocated in chunks, so that they never move.
const chunkSize = 64

func (x *index[W]) home(hash uint32) int { return int(hash) & (len(x.slots) - 1) }
func (x *index[W]) after(i int) int      { return (i + 1) & (len(x.slots) - 1) }

func (x *index[W]) key(number uint32) *Key[W] {
	return &x.chunks[(number-1)/chunkSize][(number-1)%chunkSize]
}

// find returns the Key with this hash and the place of its slot, or nil.
func (x *index[W]) find(hash uint64) (*Key[W], int) {
	for i := x.home(uint32(hash)); x.slots[i].number != 0; i = x.after(i) {
		if s := x.slots[i]; s.hash == uint32(hash) {
			if k := x.key(s.number); k.id == hash {
				return k, i
			}
		}
	}
	return nil, 0
}

// add returns a new Key.
func (x *index[W]) add(hash uint64) *Key[W] {
	// While the table is small, room to spare saves most second probes.
	if n := x.len + 1; min(8*n, max(3*n/2, 1<<12)) > len(x.slots) {
		x.grow()
	}
	if x.len%chunkSize == 0 {
		x.chunks = append(x.chunks, make([]Key[W], chunkSize))
	}
	x.len++
	k := x.key(uint32(x.len))
	k.id = hash
	x.insert(slot{uint32(hash), uint32(x.len)})
	return k
}

// rehash files k under another hash.
func (x *index[W]) rehash(k *Key[W], hash uint64) {
	_, gap := x.find(k.id)
	number := x.slots[gap].number
	// A gap would hide the slots behind it, so move up each one whose search passes it.
	mask := len(x.slots) - 1
	for i := x.after(gap); x.slots[i].number != 0; i = x.after(i) {
		if s := x.slots[i]; (i-x.home(s.hash))&mask >= (i-gap)&mask {
			x.slots[gap] = s
			gap = i
		}
	}
	x.slots[gap] = slot{}
	k.id = hash
	x.insert(slot{uint32(hash), number})
}

func (x *index[W]) insert(s slot) {
	i := x.home(s.hash)
	for x.slots[i].number != 0 {
		i = x.after(i)
	}
	x.slots[i] = s
}

// grow doubles the slots, or makes the first.
func (x *index[W]) grow() {
	old := x.slots
	x.slots = make([]slot, max(8, 2*len(old)))
	for _, s := range old {
		if s.number != 0 {
			x.insert(s)
		}
	}
}

// prefetch brings some keys into the processor's cache. Here it can wait for many
// at once, where judging them would make it wait for each in turn.
func (x *index[W]) prefetch(hashes []uint32) {
	// Each step is a loop of its own, as a mispredicted probe would cut the overlap short.
	var sum uint64
	for _, hash := range hashes {
		sum += uint64(x.slots[x.home(hash)].number)
	}
	for i, hash := range hashes {
		j := x.home(hash)
		for x.slots[j].hash != hash && x.slots[j].number != 0 {
			j = x.after(j)
		}
		hashes[i] = max(1, x.slots[j].number)
	}
	for _, number := range hashes {
		k := x.key(number)
		sum += k.id + uint64(k.local.State(0).Used) + uint64(k.lag) // one field in each cache line
	}
	x.warmed = sum
}
