package stream

import (
	"io"
	"os"
	"sync/atomic"
)

const (
	// aheadSize keeps the other core busy for much longer than it takes to wake.
	aheadSize = 1 << 20
	// headroom is the part of the buffer that is left for an unfinished unit.
	headroom = 16 << 10
)

// A readAhead reads and indexes the next piece of a regular file on another
// core, while the caller judges this one. That saves a tenth to a fifth of the
// time, and costs none on a busy machine.
type readAhead struct {
	file    *os.File
	buf     []byte
	index   []int32
	claimed *atomic.Bool // by whoever gets to the read first; nil if none is pending
	done    chan int     // how much was read
}

func (a *readAhead) start(file *os.File, index func(data []byte, into []int32) []int32) {
	if len(a.buf) < headroom+aheadSize {
		a.buf = make([]byte, headroom+aheadSize)
	}
	claimed, done := new(atomic.Bool), make(chan int, 1)
	a.file, a.claimed, a.done = file, claimed, done
	go func() {
		if claimed.CompareAndSwap(false, true) {
			n, _ := file.Read(a.buf[headroom : headroom+aheadSize]) // the next plain read meets any error again
			a.index = index(a.buf[headroom:headroom+n], a.index[:0])
			done <- n
		}
	}()
}

// finish returns how much has been read ahead. On a busy machine the read may
// not have begun, and then it is called off instead of waited for.
func (a *readAhead) finish() int {
	claimed := a.claimed
	a.claimed = nil
	if claimed == nil || claimed.CompareAndSwap(false, true) {
		return 0
	}
	return <-a.done
}

// putBack returns n bytes that were read ahead to the file.
func (a *readAhead) putBack(n int) {
	if n > 0 {
		_, _ = a.file.Seek(-int64(n), io.SeekCurrent) // it is a regular file, and open
	}
}

// readsAhead is true for a fast file whose units are short.
func (in *Input) readsAhead() bool {
	return in.Index != nil && in.speed.width > 0 && in.End-in.Start <= headroom && in.file.isRegular()
}

// takeAhead extends the window by trading buffers with the read-ahead, if it can.
func (in *Input) takeAhead() bool {
	a := &in.ahead
	in.indexed = in.indexed[:0]
	n, kept := a.finish(), in.Bytes(in.Start, in.End)
	if n == 0 || len(kept) > headroom {
		a.putBack(n)
		return false
	}
	copy(a.buf[headroom-len(kept):], kept)
	in.buf, a.buf = a.buf, in.buf
	in.indexed, a.index = a.index, in.indexed
	in.base, in.indexedFrom = in.End-headroom, in.End
	in.End += int64(n)
	in.inKernel = in.End
	return true
}

// Indexed returns what [Input.Index] made of the bytes from offset to End, or
// nil if those were not read ahead.
func (in *Input) Indexed(offset int64) []int32 {
	if offset != in.indexedFrom {
		return nil
	}
	return in.indexed
}
