package linerate

import (
	"time"

	"github.com/throttle/throttle/shaper"
)

const (
	// rawPieceTime is how much of the rate is handed over as raw bytes at once, which
	// is the longest step. If a count limit is set meanwhile, that much passes uncounted.
	rawPieceTime = 100 * time.Millisecond
	// rawStep is the usual step. A piece is a multiple of it, so that none is cut.
	rawStep = 16 << 10
)

// frameRaw hands over the input as raw bytes, for as long as the limits in
// force leave it free to be cut anywhere. It reports whether they still do.
func (f *runFramer) frameRaw() bool {
	in := f.in
	for {
		size, ok := f.rawPieceSize()
		if !ok || in.Start == in.End {
			return ok
		}
		piece := span{data: in.Bytes(in.Start, in.Start+size), offset: in.Start, kind: byteRun}
		if !f.config.followsLimits {
			piece.units = int32(size)
		}
		f.engine.Handle(piece)
		if f.config.Unit == Lines {
			f.countRaw(piece)
		}
		if in.Start += size; in.Start == in.End {
			return true
		}
	}
}

// rawPieceSize reports false if the input has to be cut into lines.
func (f *runFramer) rawPieceSize() (size int64, ok bool) {
	size = f.in.End - f.in.Start
	if !f.config.followsLimits {
		return size, f.config.Unit == Bytes
	}
	if f.engine.Counts(shaper.Units) || f.config.Unit == Lines && !f.engine.Counts(shaper.Bytes) {
		return 0, false
	}
	if f.engine.stopped.Load() {
		return size, true
	}
	for _, l := range f.engine.Stats().Limits {
		if l.IsUnlimited() {
			continue
		}
		due := bytesWithin(l, rawPieceTime)
		if due > rawStep {
			due -= due % rawStep
		}
		size = min(size, max(due, l.Burst))
	}
	return size, true
}

// bytesWithin is what the rate of a limit comes to in some time, and at least a byte.
func bytesWithin(l shaper.Limit, d time.Duration) int64 {
	return int64(max(1, min(float64(l.Count)*float64(d)/float64(l.Period), 1<<62)))
}

// countRaw counts the lines that start in a piece, for a Pipe that began by counting lines.
func (f *runFramer) countRaw(piece span) {
	last := len(piece.data) - 1
	starts := countLines(piece.data[:last], f.delimiter)
	if !f.open {
		starts++
	}
	f.open = piece.data[last] != f.delimiter
	f.lines += starts
	f.engine.follow(span{offset: piece.end(), units: int32(starts)}, f.reason)
}

// Stats returns the counts so far. Their units are those of [Pipe.Unit].
func (p *Pipe) Stats() shaper.Stats {
	s := p.engine.Stats()
	if p.config.followsLimits && p.config.Unit == Bytes {
		// The Shaper's units are lines here, in case a count limit is set.
		for _, c := range []*shaper.Cost{&s.Received, &s.Forwarded, &s.Dropped, &s.Queued} {
			c.Units = c.Bytes
		}
		// Such a Pipe drops only as it ends, and then for one reason.
		if _, failed := s.DroppedBy[shaper.ReasonSend]; failed {
			s.DroppedBy = map[shaper.Reason]int64{shaper.ReasonSend: s.Dropped.Bytes}
		} else if s.Dropped.Bytes > 0 {
			s.DroppedBy = map[shaper.Reason]int64{shaper.ReasonClosed: s.Dropped.Bytes}
		}
	}
	return s
}
