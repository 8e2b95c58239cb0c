package algorithm

import (
	"encoding/binary"
	"slices"
)

// slots holds the closed slots of a rolling window, oldest first. A state gets
// one only when it needs a second slot, which keeps quiet keys small.
type slots struct {
	total          int64   // of all counts
	oldest, newest Instant // the last units of the first slot and of the last
	// packed holds two varints for each slot: the time since the slot before,
	// and the count. That is half the memory of two int64s.
	packed []byte
}

// packedSize holds the default 20 slots of a day, so that a million keys leave
// no garbage by growing.
const packedSize = 176

// AddSlot appends a closed slot whose last unit came at last.
func (s *State) AddSlot(last Instant, count int64) {
	if s.closed == nil {
		s.closed = &slots{packed: make([]byte, 0, packedSize)}
	}
	c := s.closed
	if c.empty() {
		c.oldest, c.newest = last, last
	}
	gap := max(0, last-c.newest)
	c.packed = binary.AppendUvarint(c.packed, uint64(gap))
	c.packed = binary.AppendUvarint(c.packed, uint64(count))
	c.newest += gap
	c.total += count
}

// Slots yields each closed slot's last instant and count, oldest first.
func (s *State) Slots(yield func(last Instant, count int64) bool) {
	if s.closed == nil || s.closed.empty() {
		return
	}
	last := s.closed.oldest
	_, count, rest := unpack(s.closed.packed)
	for yield(last, count) && len(rest) > 0 {
		var gap Instant
		gap, count, rest = unpack(rest)
		last += gap
	}
}

func (c *slots) empty() bool { return len(c.packed) == 0 }

func (c *slots) dropOldest() {
	_, count, rest := unpack(c.packed)
	c.total -= count
	c.packed = append(c.packed[:0], rest...)
	if !c.empty() {
		gap, _, _ := unpack(c.packed)
		c.oldest += gap
	}
}

func unpack(packed []byte) (gap Instant, count int64, rest []byte) {
	first, n := binary.Uvarint(packed)
	second, m := binary.Uvarint(packed[n:])
	return Instant(first), int64(second), packed[n+m:]
}

func (c *slots) clone() *slots {
	copied := *c
	copied.packed = slices.Clone(c.packed)
	return &copied
}
