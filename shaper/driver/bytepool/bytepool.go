// Package bytepool recycles the copies of lines and datagrams that wait in a
// queue, so that a steady stream makes no garbage.
package bytepool

import (
	"bytes"
	"math/bits"
	"sync"
	"unsafe"
)

// Buffers come in sizes that are 16 bytes apart, or an eighth of a power of
// two if that is more. Above maxPooled, copies are rare and left to the collector.
const (
	minStep   = 16
	maxPooled = 64 << 10
)

// pools holds each buffer by its first byte, because putting a slice in a
// sync.Pool would allocate.
var pools [80]sync.Pool

// sizeClass returns the pool for n bytes, 1 to maxPooled, and the size of its buffers.
func sizeClass(n int) (pool, size int) {
	doublings := max(0, bits.Len(uint(n-1))-8)
	step := minStep << doublings
	steps := (n + step - 1) / step
	return 8*doublings + steps - 1, steps * step
}

// Copy returns a copy of data. Give it to [Release] when it is no longer used.
func Copy(data []byte) []byte {
	if len(data) == 0 {
		return nil
	}
	if len(data) > maxPooled {
		return bytes.Clone(data)
	}
	pool, size := sizeClass(len(data))
	first, ok := pools[pool].Get().(*byte)
	if !ok {
		first = &make([]byte, size)[0]
	}
	return append(unsafe.Slice(first, size)[:0], data...)
}

// Release takes back a slice that [Copy] returned. It must not be used afterwards.
func Release(data []byte) {
	if cap(data) == 0 || cap(data) > maxPooled {
		return
	}
	if pool, size := sizeClass(cap(data)); size == cap(data) {
		pools[pool].Put(unsafe.SliceData(data))
	}
}

// Size is the memory that a copy of n bytes takes.
func Size(n int) int64 {
	if n > 0 && n <= maxPooled {
		_, n = sizeClass(n)
	}
	return int64(n)
}
