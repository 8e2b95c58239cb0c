package algorithm

import (
	"encoding/binary"
	"slices"
	"time"
)

// slots holds the closed slots of a rolling window, oldest first. A state gets
// one only when it needs a second slot, which keeps quiet keys small.
type slots struct {
	total          int64   // of all counts
	oldest, newest Instant // the last units of the first slot and of the last
	// packed holds two varints for each slot: the time since the slot before,
	// and the count. With a log's round times, that is a quarter of two int64s.
	packed []byte
}

// packedSize holds the default 20 slots of a log, so that a million keys leave
// no garbage by growing.
const packedSize = 96

// A gap is packed as a multiple of the largest of these units that divides it,
// with the unit's index in its low bits.
var gapUnits = [...]time.Duration{time.Nanosecond, time.Microsecond, time.Millisecond, time.Second}

func packGap(gap time.Duration) uint64 {
	unit := len(gapUnits) - 1
	for gap%gapUnits[unit] != 0 {
		unit--
	}
	return uint64(gap/gapUnits[unit])<<2 | uint64(unit)
}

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
	c.packed = binary.AppendUvarint(c.packed, packGap(gap))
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

// forgetNewest takes n from the closed slots, the newest first.
func (s *State) forgetNewest(n int64) {
	if n == 0 || s.closed == nil {
		return
	}
	var kept State
	left := s.closed.total - n
	for last, count := range s.Slots {
		if left > 0 {
			kept.AddSlot(last, min(count, left))
		}
		left -= count
	}
	s.closed = kept.closed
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
	return Instant(first>>2) * gapUnits[first&3], int64(second), packed[n+m:]
}

func (c *slots) clone() *slots {
	copied := *c
	copied.packed = slices.Clone(c.packed)
	return &copied
}
