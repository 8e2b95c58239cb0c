package linerate

import (
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/bytepool"
	"github.com/throttle/throttle/shaper/driver/unread"
)

// A span is what the Shaper handles: a unit, a run of units, or the rest of a
// line that has been counted.
type span struct {
	data   []byte
	offset int64 // of data in the input
	tokens int64
	units  int32
	// tag is the unit's place under event time, and otherwise pooled, raw or zero.
	tag   uint32
	class unread.Class
}

func (s span) end() int64 { return s.offset + int64(len(s.data)) }

func (s span) cost() shaper.Cost {
	return shaper.Cost{Units: int64(s.units), Bytes: int64(len(s.data)), Tokens: s.tokens}
}

// cutAt cuts a run after size bytes, which hold that many units.
func (s span) cutAt(size int, units int64) (head, tail span) {
	head, tail = s, s
	head.data, head.units = s.data[:size], int32(units)
	tail.data, tail.units = s.data[size:], s.units-head.units
	head.tokens, tail.offset = 0, head.end()
	return head, tail
}

const (
	pooled = 1 // the tag of a span whose data goes back to the pool
	raw    = 2 // the tag of a run that may be cut anywhere
)

// keep returns a span that outlives the input's window.
func (s span) keep() span {
	s.data, s.tag = bytepool.Copy(s.data), pooled
	return s
}

func (s span) release() {
	if s.tag == pooled {
		bytepool.Release(s.data)
	}
}

// size is the memory that a kept span holds.
func (s span) size() int64 { return bytepool.Size(len(s.data)) }
