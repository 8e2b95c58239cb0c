package linerate

import (
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/bytepool"
)

// A span is what the Shaper handles: a unit, a run of units, or the rest of a
// line that has been counted.
type span struct {
	data   []byte
	offset int64 // of data in the input
	tokens int64
	units  int32
	// tag is the unit's place under event time, and otherwise says whether
	// data is from the pool.
	tag uint32
}

// span returns one unit of the input.
func (p *Pipe) span(from, to int64) span {
	return span{data: p.in.Bytes(from, to), offset: from, units: 1}
}

func (s span) end() int64 { return s.offset + int64(len(s.data)) }

func (s span) cost() shaper.Cost {
	return shaper.Cost{Units: int64(s.units), Bytes: int64(len(s.data))}
}

// cutAt cuts a run after size bytes, which hold that many units.
func (s span) cutAt(size int, units int64) (head, tail span) {
	head = span{data: s.data[:size], offset: s.offset, units: int32(units)}
	tail = span{data: s.data[size:], offset: head.end(), units: s.units - head.units}
	return head, tail
}

// pooled is the tag of a span whose data goes back to the pool.
const pooled = 1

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
