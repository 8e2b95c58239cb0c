package linerate

import (
	"bytes"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/bytepool"
)

// A span is what the Shaper handles: a unit, a run of units, or the rest of a
// unit that has been counted. With one more field, calls would not pass it in registers.
type span struct {
	data   []byte
	offset int64 // of data in the input, or inserted
	tokens int64
	units  int32
	tag    uint32 // the unit's serial under event time, and otherwise pooled or zero
	kind   spanKind
}

const (
	inserted = -1 // the offset of text that is not from the input
	pooled   = 1  // the tag of a span whose data goes back to the pool
)

// A spanKind says where a span may be cut.
type spanKind uint8

const (
	oneUnit    spanKind = iota // nowhere
	recordRest                 // nowhere; it continues a record that has been judged
	lineRun                    // after any line
	byteRun                    // anywhere
)

func (s span) end() int64 { return s.offset + int64(len(s.data)) }

func (s span) cost() shaper.Cost {
	return shaper.Cost{Units: int64(s.units), Bytes: int64(len(s.data)), Tokens: s.tokens}
}

// cutAt cuts s after size bytes, which hold that many units.
func (s span) cutAt(size int, units int64) (head, tail span) {
	head, tail = s, s
	head.data, head.units = s.data[:size], int32(units)
	tail.data, tail.units = s.data[size:], s.units-head.units
	head.tokens, tail.offset = 0, head.end()
	return head, tail
}

// cutShort cuts s before its end. A unit that is cut in two counts in the tail.
func (s span) cutShort(size int, delimiter byte) (head, tail span) {
	switch {
	case s.kind == byteRun:
		return s.cutAt(size, int64(min(size, int(s.units))))
	case s.kind == lineRun && s.units > 1:
		return s.cutAt(size, countLines(s.data[:size], delimiter))
	}
	return s.cutAt(size, 0)
}

// unitStart is where the unit starts that holds byte i.
func (s span) unitStart(i int, delimiter byte) int {
	switch s.kind {
	case byteRun:
		return i
	case lineRun:
		return bytes.LastIndexByte(s.data[:i], delimiter) + 1
	}
	return 0
}

// boundary is the first place in s, from size on, where the output may end.
func (s span) boundary(size int, delimiter byte) int {
	switch {
	case s.kind == byteRun, size == 0 && (s.units > 0 || s.offset == inserted):
		return size
	case s.kind == lineRun:
		from := max(size-1, 0)
		if n := lineSize(s.data[from:], delimiter); n > 0 {
			return from + n
		}
	}
	return len(s.data)
}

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
