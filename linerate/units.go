package linerate

import (
	"cmp"
	"time"

	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/shaper"
)

// A stage takes whole units from a unitFramer, and has them judged.
type stage interface {
	// add takes the next unit of the input.
	add(start, end int64)
	// catchUp follows each series of units. It moves the input's Start past
	// those that it no longer needs. After silence, or at the end, it lets go of more.
	catchUp(why event) error
	// holding reports whether silence would let anything go.
	holding() bool
}

// unitFramer hands over whole lines or records, each a span of its own.
type unitFramer struct {
	*Pipe
	// Offsets in the input, in rising order.
	unitStart, lineStart, scanned int64
	unitLine, line                int64 // how many lines come before the first two

	stage stage
}

func newUnitFramer(p *Pipe, hooks *shaper.Hooks[span]) *unitFramer {
	f := &unitFramer{Pipe: p}
	if key := p.config.Key; key != nil {
		hooks.Key = func(s span) []byte { return key(s.data) }
	}
	if pass := p.config.Pass; pass != nil {
		hooks.Pass = func(s span) bool { return pass(s.data) }
	}
	if p.config.Time != nil {
		f.stage = newEventTime(p, hooks)
	} else {
		f.stage = newBatcher(p, hooks)
	}
	return f
}

func (f *unitFramer) midLine() bool { return false }

func (f *unitFramer) holding() bool {
	return f.unitStart < f.lineStart || f.stage.holding()
}

func (f *unitFramer) frame(why event) error {
	var err error
	if f.config.Unit == Bytes {
		f.cutPieces()
	} else {
		err = f.cutLines(why)
	}
	if err != nil {
		why = ending
	}
	return cmp.Or(err, f.stage.catchUp(why))
}

func (f *unitFramer) cutLines(why event) error {
	for rest := f.in.Bytes(f.scanned, f.in.End); len(rest) > 0; {
		size := lineSize(rest, f.delimiter)
		if size == 0 {
			break
		}
		rest, f.scanned = rest[size:], f.scanned+int64(size)
		if err := f.endLine(); err != nil {
			return err
		}
	}
	if f.scanned = f.in.End; f.lineStart < f.scanned && (why == ending || f.scanned-f.lineStart > f.config.MaxLine) {
		if err := f.endLine(); err != nil {
			return err
		}
	}
	if why != arrival {
		f.endUnit()
	}
	return nil
}

// endLine takes the line that ends where the scan has reached.
func (f *unitFramer) endLine() error {
	starts := f.config.RecordStart
	if starts != nil && starts(f.in.Bytes(f.lineStart, f.scanned)) {
		f.endUnit()
	}
	if f.scanned-f.unitStart > f.config.MaxLine {
		return &TooLongError{f.unitLine + 1, f.config.MaxLine}
	}
	f.lineStart, f.line = f.scanned, f.line+1
	if starts == nil {
		f.endUnit()
	}
	return nil
}

func (f *unitFramer) endUnit() {
	if f.unitStart < f.lineStart {
		f.stage.add(f.unitStart, f.lineStart)
	}
	f.unitStart, f.unitLine = f.lineStart, f.line
}

// cutPieces makes units of raw bytes that are to be queued: a millisecond's
// worth each, so that they leave smoothly.
func (f *unitFramer) cutPieces() {
	size := int64(stream.ReadSize)
	for _, l := range f.Stats().Limits {
		if !l.IsUnlimited() {
			size = min(size, max(1, l.Count/max(1, int64(l.Period/time.Millisecond))))
		}
	}
	for f.unitStart < f.in.End {
		n := min(size, f.in.End-f.unitStart)
		f.stage.add(f.unitStart, f.unitStart+n)
		f.unitStart += n
	}
}
