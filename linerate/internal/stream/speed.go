package stream

import (
	"math/bits"
	"time"
)

// Sizes of pipes. A wide one about doubles the throughput. But it hides more
// unsent data, and once a user's pipes hold 64 MiB, Linux makes new ones tiny.
const (
	usualPipe = 64 << 10
	widePipe  = 512 << 10
	// widestPipe is the default of fs.pipe-max-size. It is kept in reserve for [Output.Finish].
	widestPipe = 1 << 20
)

// The speed is measured every sampleTime, and also every sampleSize until the pipes are wide.
const (
	sampleTime = 250 * time.Millisecond
	sampleSize = 1 << 20
)

// speed measures the stream, to size its pipes.
type speed struct {
	from  int64 // where the current sample began
	began time.Time
	width int // what the stream needs, or zero if usualPipe will do
	// widened stays set, because a pipe refuses to shrink while it is full.
	widened bool
	input   pipeWidth
}

// adaptToSpeed makes the pipes hold a millisecond of the stream, which is one step of a limit.
func (in *Input) adaptToSpeed() {
	s := &in.speed
	moved, took := in.End-s.from, time.Since(s.began)
	if took < sampleTime && (moved < sampleSize || s.width == widePipe) {
		return
	}
	s.from, s.began = in.End, time.Now()
	if step := moved * int64(time.Millisecond) / int64(max(took, 1)); step > usualPipe {
		in.setWidth(1 << bits.Len64(uint64(min(step, widePipe)-1)))
	} else {
		in.setWidth(0)
	}
}

// setWidth also starts or stops splicing, which only the fastest streams gain by.
func (in *Input) setWidth(width int) {
	if width == 0 && !in.speed.widened {
		return
	}
	in.speed.width, in.speed.widened = width, true
	in.speed.input.set(width)
	in.out.width.set(width)
	switch {
	case width < widePipe:
		in.stopSplicing()
	case in.splicer == nil && in.MaySplice && in.out.file != nil:
		in.splicer = newSplicer(in.file, in.out.file)
	}
}

// pipeWidth resizes a pipe, never to less than it was found with.
type pipeWidth struct {
	pipe  *descriptor
	found int
}

// newPipeWidth returns one that does nothing, unless d is a pipe.
func newPipeWidth(d *descriptor) pipeWidth {
	if !d.isPipe() {
		return pipeWidth{}
	}
	return pipeWidth{d, pipeSize(d.fd)}
}

// set is only ever an improvement, so a refusal is no error.
func (w pipeWidth) set(size int) {
	if w.pipe != nil {
		resizePipe(w.pipe.fd, max(size, w.found))
	}
}
