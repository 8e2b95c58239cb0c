package stream

import (
	"math/bits"
	"time"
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
}

// isFast reports whether the stream moves more than a usual pipeful each millisecond.
func (in *Input) isFast() bool { return in.speed.width > 0 }

// adaptToSpeed makes the pipes hold a millisecond of the stream.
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
	in.speed.width = width
	widths := &in.out.widths
	widths.set(width)
	switch {
	case width < widePipe:
		in.stopSplicing()
	case in.splicer != nil || !in.MaySplice || in.out.file == nil:
	case widths.areWide() || in.file.isRegular(): // from a pipe, a splicer needs two more
		in.splicer = newSplicer(in.file, in.out.file)
	}
}
