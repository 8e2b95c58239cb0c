package shaper

// index finds a flow by its key, by linear probing. The keys are hashes
// already and each flow holds its own, so a slot is one pointer: for a million
// keys that is a third of what a map takes, and it is quicker.
type index[T any] struct {
	slots  []*flow[T] // a power of two, at most half full
	len    int
	warmed int64 // keeps the compiler from dropping the loads in warm
}

func (x *index[T]) home(key uint64) int { return int(key) & (len(x.slots) - 1) }
func (x *index[T]) after(i int) int     { return (i + 1) & (len(x.slots) - 1) }

// place is the slot that holds key, or else the one that would.
func (x *index[T]) place(key uint64) int {
	i := x.home(key)
	for x.slots[i] != nil && x.slots[i].key != key {
		i = x.after(i)
	}
	return i
}

func (x *index[T]) get(key uint64) *flow[T] {
	if x.len == 0 {
		return nil
	}
	return x.slots[x.place(key)]
}

// warm brings the flows of a batch into the cache. Here the processor can wait
// for many at once, where judging them would make it wait for each in turn.
func (x *index[T]) warm(batch []item[T]) {
	if x.len < 2048 {
		return // they are there already
	}
	var sum int64
	for i := range batch {
		if f := x.slots[x.home(batch[i].key)]; f != nil {
			sum += int64(f.key) + int64(f.first[0].end)
		}
	}
	x.warmed = sum
}

func (x *index[T]) add(f *flow[T]) {
	// While the table is small, room to spare saves most second probes.
	if x.len++; min(8*x.len, max(2*x.len, 1<<16)) > len(x.slots) {
		old := x.slots
		x.slots = make([]*flow[T], 2*len(old))
		for _, moved := range old {
			if moved != nil {
				x.slots[x.place(moved.key)] = moved
			}
		}
	}
	x.slots[x.place(f.key)] = f
}

// remove also places the flows behind f anew, since a gap would hide them.
func (x *index[T]) remove(f *flow[T]) {
	i := x.place(f.key)
	x.slots[i] = nil
	x.len--
	for i = x.after(i); x.slots[i] != nil; i = x.after(i) {
		moved := x.slots[i]
		x.slots[i] = nil
		x.slots[x.place(moved.key)] = moved
	}
}
