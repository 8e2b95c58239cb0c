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
	spare   []byte // takes turns with the window's buffer, while the window is small
	inPlace bool   // the piece goes to the window's own buffer instead
	index   []int32
	claimed *atomic.Bool // by whoever gets to the read first; nil if none is pending
	done    chan int     // how much was read
}

func (a *readAhead) start(file *os.File, space []byte, index func(data []byte, into []int32) []int32) {
	claimed, done := new(atomic.Bool), make(chan int, 1)
	a.file, a.claimed, a.done = file, claimed, done
	go func() {
		if claimed.CompareAndSwap(false, true) {
			n, _ := file.Read(space) // the next plain read meets any error again
			a.index = index(space[:n], a.index[:0])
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

// readsAhead is true for a fast file.
func (in *Input) readsAhead() bool {
	return in.Index != nil && in.speed.width > 0 && in.file.isRegular()
}

// startAhead begins the next read. kept is how much of the window the caller
// held on to last time. If that is a lot, it is not worth moving to another buffer.
func (in *Input) startAhead(kept int64) {
	a := &in.ahead
	if a.inPlace = kept > headroom; a.inPlace {
		// The caller can bound what it holds only between pieces, so these are smaller.
		a.start(in.file.file, in.makeSpace(ReadSize), in.Index)
		return
	}
	if len(a.spare) < headroom+aheadSize {
		a.spare = make([]byte, headroom+aheadSize)
	}
	a.start(in.file.file, a.spare[headroom:headroom+aheadSize], in.Index)
}

// takeAhead extends the window by what has been read ahead, if it can.
func (in *Input) takeAhead() bool {
	a := &in.ahead
	in.indexed = in.indexed[:0]
	n, kept := a.finish(), in.Bytes(in.Start, in.End)
	if n == 0 || !a.inPlace && len(kept) > headroom {
		a.putBack(n)
		return false
	}
	if !a.inPlace {
		copy(a.spare[headroom-len(kept):], kept)
		in.buf, a.spare = a.spare, in.buf
		in.base = in.End - headroom
	}
	in.indexed, a.index = a.index, in.indexed
	in.indexedFrom = in.End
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
