package linerate

import (
	"bytes"
	"time"

	"github.com/throttle/throttle/shaper"
)

// batchSize is how many units are judged on one clock reading.
const batchSize = 512

// unitFramer hands over whole lines or records, each a span of its own.
type unitFramer struct {
	*Pipe
	// Offsets in the input, in rising order.
	unitStart, lineStart, scanned int64
	unitLine, line                int64 // how many lines come before the first two

	batch []span
	timed *eventTime // if it is set, it takes the units instead of batch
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
		f.timed = newEventTime(p, hooks)
		return f
	}
	hooks.Keep = span.keep
	hooks.Forward = func(s span) {
		p.forwardUnit(s)
		s.release()
	}
	hooks.Drop = func(s span, why shaper.Reason) {
		p.recordDrop(s.data, why)
		s.release()
	}
	return f
}

func (f *unitFramer) midLine() bool { return false }

func (f *unitFramer) holding() bool {
	return f.unitStart < f.lineStart || f.timed != nil && f.timed.holding()
}

func (f *unitFramer) frame(why event) error {
	var err error
	if f.config.Unit == Bytes {
		f.cutPieces()
	} else {
		err = f.cutLines(why)
	}
	if f.timed == nil {
		f.handBatch()
		f.in.start = f.unitStart
		return err
	}
	if err != nil {
		why = ending
	}
	if timeErr := f.timed.catchUp(why); err == nil {
		err = timeErr
	}
	return err
}

func (f *unitFramer) cutLines(why event) error {
	from, ends := f.scanned, f.in.ends
	f.in.ends = ends[:0]
	for _, end := range ends {
		f.scanned = from + int64(end)
		if err := f.endLine(); err != nil {
			return err
		}
	}
	for rest := f.in.bytes(f.scanned, f.in.end); len(rest) > 0; {
		size := bytes.IndexByte(rest, f.delimiter) + 1
		if size == 0 {
			break
		}
		rest, f.scanned = rest[size:], f.scanned+int64(size)
		if err := f.endLine(); err != nil {
			return err
		}
	}
	if f.scanned = f.in.end; f.lineStart < f.scanned && (why == ending || f.scanned-f.lineStart > f.config.MaxLine) {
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
	if starts != nil && starts(f.in.bytes(f.lineStart, f.scanned)) {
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
	switch {
	case f.unitStart == f.lineStart:
	case f.timed != nil:
		f.timed.add(f.unitStart, f.lineStart)
	default:
		f.add(span{data: f.in.bytes(f.unitStart, f.lineStart), units: 1})
	}
	f.unitStart, f.unitLine = f.lineStart, f.line
}

// cutPieces makes units of raw bytes that are to be queued: a millisecond's
// worth each, so that they leave smoothly.
func (f *unitFramer) cutPieces() {
	size := int64(readSize)
	for _, l := range f.Stats().Limits {
		if !l.IsUnlimited() {
			size = min(size, max(1, l.Count/max(1, int64(l.Period/time.Millisecond))))
		}
	}
	for f.unitStart < f.in.end {
		n := min(size, f.in.end-f.unitStart)
		f.add(span{data: f.in.bytes(f.unitStart, f.unitStart+n), units: int32(n)})
		f.unitStart += n
	}
}

func (f *unitFramer) add(s span) {
	if f.batch = append(f.batch, s); len(f.batch) == batchSize {
		f.handBatch()
	}
}

func (f *unitFramer) handBatch() {
	if len(f.batch) > 0 {
		f.shaper.HandleBatch(f.batch)
		f.batch = f.batch[:0]
	}
}
