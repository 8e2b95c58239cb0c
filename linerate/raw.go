package linerate

import (
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/unread"
)

// rawPieceTime is how much of the rate is handed over as raw bytes at once. If
// a count limit is set meanwhile, that much still passes uncounted.
const rawPieceTime = 10 * time.Millisecond

// frameRaw hands over the input as raw bytes, for as long as the limits in
// force leave it free to be cut anywhere. It reports whether they still do.
func (f *runFramer) frameRaw() bool {
	in := f.in
	for {
		size, ok := f.rawPieceSize()
		if !ok {
			if in.Opaque {
				in.Opaque = false
				in.Load()
			}
			return false
		}
		in.Opaque = f.config.Unit == Bytes
		if in.Start == in.End {
			return true
		}
		end := in.Start + min(size, in.End-in.Start)
		piece := span{data: in.Bytes(in.Start, end), offset: in.Start, tag: raw}
		if !f.config.followsLimits {
			piece.units = int32(len(piece.data))
		}
		f.shaper.Handle(piece)
		if f.config.Unit == Lines {
			f.countRaw(piece)
		}
		if in.Start = end; end == in.End {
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
	if f.shaper.Counts(shaper.Units) || f.config.Unit == Lines && !f.shaper.Counts(shaper.Bytes) {
		return 0, false
	}
	for _, l := range f.shaper.Stats().Limits {
		if !l.IsUnlimited() && !f.stopped.Load() {
			size = min(size, unread.DueWithin(l, rawPieceTime))
		}
	}
	return size, true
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
	f.pass(span{offset: piece.end(), units: int32(starts)})
}

// Stats returns the counts so far. Their units are those of [Pipe.Unit].
func (p *Pipe) Stats() shaper.Stats {
	s := p.shaper.Stats()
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
