package linerate

import (
	"bytes"
	"math/bits"
	"sync"
	"unsafe"
)

// pools recycle the memory of queued spans, by powers of two up to 64 KiB.
// They hold first bytes, because putting a slice in one would allocate.
var pools [17]sync.Pool

// pooled is the tag of a span whose data goes back to a pool.
const pooled = 1

func sizeClass(n int) int { return bits.Len(uint(n - 1)) }

// keep returns a span that outlives the input's buffer.
func (s span) keep() span {
	class := sizeClass(len(s.data))
	if class >= len(pools) {
		return span{data: bytes.Clone(s.data), units: s.units}
	}
	first, ok := pools[class].Get().(*byte)
	if !ok {
		first = &make([]byte, 1<<class)[0]
	}
	return span{append(unsafe.Slice(first, 1<<class)[:0], s.data...), s.units, pooled}
}

func (s span) release() {
	if s.tag == pooled {
		pools[sizeClass(len(s.data))].Put(&s.data[0])
	}
}
