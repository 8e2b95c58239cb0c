package linerate

import (
	"bytes"
	"cmp"
	"errors"
	"time"

	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/shaper"
)

// A unit is a line, a record or a row, by its offsets in the input.
type unit struct {
	start, end int64
	line       int64 // where it starts, from 1
	tokens     int64
	free       bool // a table's header or an empty row, which is not counted
}

// A stage takes whole units from a unitFramer, and has them judged.
type stage interface {
	// add takes the next unit of the input.
	add(u unit) error
	// catchUp follows each series of units. It moves the input's Start past
	// those that it no longer needs. After silence, or at the end, it lets go of more.
	catchUp(why event) error
	// holding reports whether silence would let anything go.
	holding() bool
}

// unitFramer hands over whole lines, records or rows, each a span of its own.
type unitFramer struct {
	*Pipe
	// Offsets in the input, in rising order.
	unitStart, lineStart, scanned int64
	unitLine, line                int64 // how many lines come before the first two

	ends        []int32   // scratch space
	rows        *rowState // nil unless the input is a table
	stage       stage
	lineBatcher *batcher // the stage, if it can take lines that nobody has looked at
	err         error    // the fault that ended the cutting
}

func newUnitFramer(p *Pipe, hooks *shaper.Hooks[span]) *unitFramer {
	f := &unitFramer{Pipe: p}
	p.in.Index = func(data []byte, into []int32) []int32 { return lineEnds(data, p.delimiter, into) }
	if key := p.config.Key; key != nil {
		hooks.Key = func(s span) []byte { return key(s.data) }
	}
	if pass := p.config.Pass; pass != nil {
		hooks.Pass = func(s span) bool { return pass(s.data) }
	}
	if p.config.Table != nil {
		f.rows = &rowState{table: p.config.Table, headerSizes: map[int]int64{}}
	}
	switch {
	case p.config.Speed > 0:
		f.stage = newReplay(p, hooks)
	case p.config.Time != nil:
		f.stage = newEventTime(p, hooks)
	default:
		b := newBatcher(p, hooks)
		f.stage = b
		if c := &p.config; c.RecordStart == nil && c.Table == nil && c.Cost == nil && p.datagrams == nil {
			f.lineBatcher = b
		}
	}
	return f
}

func (f *unitFramer) midLine() bool { return false }

func (f *unitFramer) holding() bool {
	if f.rows != nil {
		return !f.rows.hasHeader && f.unitStart < f.in.End || f.stage.holding()
	}
	return f.unitStart < f.lineStart || f.stage.holding()
}

func (f *unitFramer) frame(why event) error { return f.catchUp(why, f.cut(why)) }

// catchUp lets the stage catch up. After a fault, the units before it still go
// out, and no more are cut.
func (f *unitFramer) catchUp(why event, err error) error {
	if err != nil {
		why = ending
	}
	f.err = cmp.Or(err, f.stage.catchUp(why))
	return f.err
}

func (f *unitFramer) cut(why event) error {
	switch {
	case f.err != nil:
		return f.err
	case f.config.PacketSize > 0:
		return f.cutPackets(why)
	case f.config.Unit == Bytes:
		return f.cutPieces()
	case f.rows != nil:
		return f.cutRows(why)
	}
	if err := f.cutLines(why); err != nil || why == arrival {
		return err
	}
	return f.endUnit()
}

func (f *unitFramer) cutLines(why event) error {
	from := f.scanned
	ends := f.in.Indexed(from)
	if len(ends) == 0 {
		f.ends = lineEnds(f.in.Bytes(from, f.in.End), f.delimiter, f.ends[:0])
		ends = f.ends
	}
	for i, end := range ends {
		f.scanned = from + int64(end)
		if err := f.endLine(); err != nil {
			return err
		}
		// The first line may have begun in an earlier read. The others cannot be too long.
		if i == 0 && f.lineBatcher != nil && f.in.End-from <= f.config.MaxLine {
			f.lineBatcher.addLines(from, ends)
			f.lineStart = from + int64(ends[len(ends)-1])
			f.line += int64(len(ends) - 1)
			f.unitStart, f.unitLine = f.lineStart, f.line
			break
		}
	}
	if f.scanned = f.in.End; f.lineStart < f.scanned && (why == ending || f.scanned-f.lineStart > f.config.MaxLine) {
		return f.endLine()
	}
	return nil
}

// endLine takes the line that ends where the scan has reached.
func (f *unitFramer) endLine() error {
	start, starts := f.lineStart, f.config.RecordStart
	if starts != nil && starts(f.in.Bytes(start, f.scanned)) {
		if err := f.endUnit(); err != nil {
			return err
		}
	}
	if f.scanned-f.unitStart > f.config.MaxLine {
		return &TooLongError{f.unitLine + 1, f.config.MaxLine}
	}
	f.lineStart, f.line = f.scanned, f.line+1
	switch {
	case f.rows != nil:
		return f.endRowLine(f.in.Bytes(start, f.scanned))
	case starts == nil:
		return f.endUnit()
	}
	return nil
}

func (f *unitFramer) endUnit() (err error) {
	u := unit{start: f.unitStart, end: f.lineStart, line: f.unitLine + 1}
	f.unitStart, f.unitLine = f.lineStart, f.line
	if u.start == u.end {
		return nil
	}
	if c := &f.config; u.start == 0 && !c.Null && (c.Key != nil || c.Time != nil || c.Cost != nil) {
		if err := checkText(f.in.Bytes(u.start, u.end)); err != nil {
			return err
		}
	}
	u.free = f.rows != nil && f.rows.table.IsEmpty(f.in.Bytes(u.start, u.end))
	if f.config.Cost != nil && !u.free {
		if u.tokens, err = f.tokensOf(f.in.Bytes(u.start, u.end)); err != nil {
			return &LineError{u.line, err}
		}
	}
	return f.stage.add(u)
}

// checkText refuses the start of an input in which selectors would find the wrong things.
func checkText(text []byte) error {
	switch {
	case bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")):
		return errors.New("the input is in UTF-16; convert it with iconv -f UTF-16 -t UTF-8")
	case !bytes.Contains(text, []byte("\n")) && bytes.Contains(bytes.Trim(text, "\r"), []byte("\r")):
		return errors.New(`the input's lines end in CR alone; convert them with tr '\r' '\n'`)
	}
	return nil
}

// tokensOf asks no cost of a unit that is blank, exempt, or cut short by a stop.
func (f *unitFramer) tokensOf(data []byte) (int64, error) {
	tokens, err := f.config.Cost(data)
	switch {
	case err == nil && tokens < 0:
		return 0, errors.New("the cost is negative")
	case err != nil && (isBlank(data) || f.config.Pass != nil && f.config.Pass(data) || f.stopped.Load()):
		return 0, nil
	}
	return tokens, err
}

// cutPieces makes units of raw bytes that are to be queued: a millisecond's
// worth each, so that they leave smoothly.
func (f *unitFramer) cutPieces() error {
	size := int64(stream.ReadSize)
	for _, l := range f.Stats().Limits {
		if !l.IsUnlimited() {
			size = min(size, max(1, l.Count/max(1, int64(l.Period/time.Millisecond))))
		}
	}
	for f.unitStart < f.in.End {
		n := min(size, f.in.End-f.unitStart)
		if err := f.stage.add(unit{start: f.unitStart, end: f.unitStart + n}); err != nil {
			return err
		}
		f.unitStart += n
	}
	return nil
}
