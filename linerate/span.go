package linerate

import (
	"bytes"

	"github.com/throttle/throttle/shaper"
)

// A span is what the Shaper handles: a unit, a run of units, or the rest of a
// line that has been counted.
type span struct {
	data  []byte
	units int32
	// tag is the unit's place under event time, and otherwise says whether
	// data is from the pool. Four words let a span travel in registers.
	tag uint32
}

func (s span) cost() shaper.Cost {
	return shaper.Cost{Units: int64(s.units), Bytes: int64(len(s.data))}
}

func (s span) cutAt(size int, units int64) (head, tail span) {
	return span{data: s.data[:size], units: int32(units)}, span{data: s.data[size:], units: s.units - int32(units)}
}

func splitBytes(run span, room shaper.Cost) (head, tail span) {
	n := max(1, min(int64(run.units), room.Bytes))
	return run.cutAt(int(n), n)
}

func splitLines(run span, room shaper.Cost, delimiter byte) (head, tail span) {
	size, lines := firstLines(run.data[:min(int64(len(run.data)), room.Bytes)], room.Units, delimiter)
	if lines == 0 {
		size, lines = firstLines(run.data, 1, delimiter)
	}
	if lines == 0 {
		return run, span{}
	}
	return run.cutAt(size, lines)
}

// firstLines measures the first whole lines of data, up to most of them.
func firstLines(data []byte, most int64, delimiter byte) (size int, lines int64) {
	// Counting a block is much quicker than visiting each of its lines.
	const block, worthIt = 4096, 64
	scanned := 0
	for ; most-lines > worthIt && scanned+block <= len(data); scanned += block {
		n := int64(bytes.Count(data[scanned:scanned+block], []byte{delimiter}))
		if lines+n >= most {
			break
		}
		if lines += n; n > 0 {
			size = scanned + bytes.LastIndexByte(data[scanned:scanned+block], delimiter) + 1
		}
	}
	for ; lines < most; lines++ {
		i := bytes.IndexByte(data[scanned:], delimiter)
		if i < 0 {
			break
		}
		scanned += i + 1
		size = scanned
	}
	return size, lines
}
