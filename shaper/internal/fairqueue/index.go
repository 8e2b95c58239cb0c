package fairqueue

// An index finds a Key by its hash, by linear probing. For a million keys it
// takes a third of a map's memory, and a lookup touches one slot and one Key.
type index[T any] struct {
	slots  []slot     // a power of two, at most two thirds full
	chunks [][]Key[T] // not pointers to arrays, whose nil check would load another cache line
	len    int
	warmed int64 // keeps the compiler from dropping the loads in prefetch
}

// A slot holds enough of the hash to skip other keys without loading them.
type slot struct {
	hash   uint32 // the low half
	number uint32 // the Key's place in chunks, from 1; 0 if the slot is empty
}

// Keys are allocated in chunks, so that they never move and have no header.
const chunkSize = 64

func (x *index[T]) home(hash uint32) int { return int(hash & uint32(len(x.slots)-1)) }
func (x *index[T]) after(i int) int      { return (i + 1) & (len(x.slots) - 1) }

func (x *index[T]) key(number uint32) *Key[T] {
	return &x.chunks[(number-1)/chunkSize][(number-1)%chunkSize]
}

// find returns the Key with this hash and its slot, or nil.
func (x *index[T]) find(hash uint64) (*Key[T], int) {
	if x.len == 0 {
		return nil, 0
	}
	for i := x.home(uint32(hash)); x.slots[i].number != 0; i = x.after(i) {
		if s := x.slots[i]; s.hash == uint32(hash) {
			if k := x.key(s.number); k.hash == hash {
				return k, i
			}
		}
	}
	return nil, 0
}

// add returns a new Key.
func (x *index[T]) add(hash uint64) *Key[T] {
	if x.len%chunkSize == 0 {
		x.chunks = append(x.chunks, make([]Key[T], chunkSize))
	}
	x.len++
	// While the table is small, room to spare saves most second probes.
	if min(8*x.len, max(3*x.len/2, 1<<12)) > len(x.slots) {
		x.grow()
	}
	k := x.key(uint32(x.len))
	k.hash = hash
	x.insert(slot{uint32(hash), uint32(x.len)})
	return k
}

// rehash files k under another hash.
func (x *index[T]) rehash(k *Key[T], hash uint64) {
	_, i := x.find(k.hash)
	number := x.slots[i].number
	x.slots[i] = slot{}
	// A gap would hide the slots behind it, so place those anew.
	for i = x.after(i); x.slots[i].number != 0; i = x.after(i) {
		moved := x.slots[i]
		x.slots[i] = slot{}
		x.insert(moved)
	}
	k.hash = hash
	x.insert(slot{uint32(hash), number})
}

func (x *index[T]) insert(s slot) {
	i := x.home(s.hash)
	for x.slots[i].number != 0 {
		i = x.after(i)
	}
	x.slots[i] = s
}

func (x *index[T]) grow() {
	old := x.slots
	x.slots = make([]slot, max(8, 2*len(old)))
	for _, s := range old {
		if s.number != 0 {
			x.insert(s)
		}
	}
}

func (x *index[T]) all(yield func(*Key[T]) bool) {
	for i := range x.len {
		if !yield(x.key(uint32(i + 1))) {
			return
		}
	}
}

// prefetch brings the keys of a batch into the cache. Here the processor can
// wait for many at once, where judging them would make it wait for each in turn.
func (x *index[T]) prefetch(batch []Item[T]) {
	if x.len < 2048 || len(batch) == 1 {
		return // they are there already, or there is nothing to overlap
	}
	var sum int64
	var numbers [64]uint32
	for i := range batch {
		sum += int64(x.slots[x.home(uint32(batch[i].Hash))].number)
	}
	for i := range batch {
		hash := uint32(batch[i].Hash)
		at := x.home(hash)
		for x.slots[at].hash != hash && x.slots[at].number != 0 {
			at = x.after(at)
		}
		numbers[i%len(numbers)] = x.slots[at].number
		if i%len(numbers) == len(numbers)-1 || i == len(batch)-1 {
			sum += x.touch(numbers[:i%len(numbers)+1])
		}
	}
	x.warmed = sum
}

// touch loads what a decision reads of each key. It is a loop of
// its own because a mispredicted probe would cut the overlap short.
func (x *index[T]) touch(numbers []uint32) (sum int64) {
	for _, number := range numbers {
		k := x.key(max(1, number))
		sum += int64(k.hash) + int64(k.set.State(0).End) + int64(k.lag)
	}
	return sum
}
