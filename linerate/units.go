package linerate

import (
	"cmp"
	"errors"

	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/shaper"
)

// A unit is a line, a record or a row, by its offsets in the input.
type unit struct {
	start, end int64
	line       int64 // where it starts, from 1
	tokens     int64
	role       role
}

// A role says whether a unit is judged for itself.
type role uint8

const (
	counted    role = iota
	uncounted       // a table's header, an empty row or a directive
	unfinished      // a record that silence let go, and that more lines may continue
	continuing      // such lines, which share the verdict of their record
)

func (r role) isJudged() bool { return r == counted || r == unfinished }

// A stage takes whole units from a unitFramer, and has them judged.
type stage interface {
	// add takes the next unit of the input. It must not keep the pointer.
	add(u *unit) error
	// catchUp follows each series of units. It moves the input's Start past
	// those that it no longer needs. After silence, or at the end, it lets go of more.
	catchUp(why event) error
	// holding reports whether silence would let anything go.
	holding() bool
}

// unitFramer hands over whole lines, records, rows or packets, each a span of its own.
type unitFramer struct {
	config *Config
	in     *stream.Input
	engine *engine
	stage  stage
	split  splitFunc
	rows   *rowSplitter // nil unless the input is a table

	next       unit  // as far as it is known; filling it in place is much quicker than copying one
	hadSilence bool  // and no input since
	err        error // the fault that ended the cutting
}

func newUnitFramer(p *Pipe, hooks *shaper.Hooks[span]) *unitFramer {
	c := &p.config
	f := &unitFramer{config: c, in: p.in, engine: p.engine, next: unit{line: 1}}
	if key := c.Key; key != nil {
		hooks.Key = func(s span) []byte { return key(s.data) }
	}
	if pass := c.Pass; pass != nil {
		hooks.Pass = func(s span) bool { return pass(s.data) }
	}
	lines := lineSplitter{delimiter: c.delimiter(), maxLine: c.MaxLine}
	switch {
	case c.PacketSize > 0:
		f.split = splitEvery(c.PacketSize)
	case c.Unit == Bytes:
		f.split = splitBytes(p.engine)
	case c.Table != nil:
		f.rows = newRowSplitter(c)
		f.split = f.rows.split
	case c.RecordStart != nil:
		f.split = (&recordSplitter{lines: lines, starts: c.RecordStart}).split
	default:
		f.split = lines.split
	}
	switch {
	case c.Speed > 0:
		f.stage = newReplay(p, hooks)
	case c.Time != nil:
		f.stage = newEventTime(p, hooks)
	default:
		f.stage = newBatcher(p, hooks)
	}
	return f
}

func (f *unitFramer) midLine() bool { return false }

func (f *unitFramer) holding() bool {
	return f.next.start < f.in.End && !f.hadSilence || f.stage.holding()
}

func (f *unitFramer) frame(why event) error {
	f.hadSilence = why == silence
	return f.catchUp(why, f.cut(why))
}

// nextSource ends a table with its source, and its last row with a newline.
// The next source has a header of its own.
func (f *unitFramer) nextSource() error {
	if f.rows == nil {
		return nil
	}
	if in := f.in; f.next.start < in.End && in.Bytes(in.End-1, in.End)[0] != '\n' {
		in.Append('\n')
	}
	err := f.cut(ending)
	*f.rows = *newRowSplitter(f.config)
	return f.catchUp(arrival, err)
}

// catchUp lets the stage catch up. After a fault, the units before it still go
// out, and no more are cut.
func (f *unitFramer) catchUp(why event, err error) error {
	if err != nil {
		why = ending
	}
	f.err = cmp.Or(err, f.stage.catchUp(why))
	return f.err
}

// cut hands the stage all the units that are complete.
func (f *unitFramer) cut(why event) error {
	if f.err != nil {
		return f.err
	}
	u := &f.next
	for data := f.in.Bytes(u.start, f.in.End); len(data) > 0; {
		c, err := f.split(data, why)
		switch {
		case err != nil && f.engine.stopped.Load(): // the rest is only to be dropped
			c = cut{size: len(data)}
		case err != nil && f.rows.hasHeader:
			return &LineError{u.line, err}
		case err != nil: // a fault in the header concerns the whole table
			return err
		case c.size == 0:
			return nil
		case int64(c.size) > f.config.MaxLine && c.role != uncounted:
			return &TooLongError{u.line, f.config.MaxLine}
		}
		u.end, u.role = u.start+int64(c.size), c.role
		if u.start == 0 || f.config.Cost != nil {
			if u.tokens, err = f.inspect(u, data[:c.size]); err != nil {
				return err
			}
		}
		err = f.stage.add(u)
		u.start, u.line, data = u.end, u.line+c.lines, data[c.size:]
		if err != nil {
			return err
		}
	}
	return nil
}

// inspect refuses an input that selectors cannot read, and finds a unit's cost.
// It asks no cost of a unit that is blank, exempt, or cut short by a stop.
func (f *unitFramer) inspect(u *unit, data []byte) (tokens int64, err error) {
	c := f.config
	selects := c.Key != nil || c.Time != nil || c.Cost != nil || c.Pass != nil || c.RecordStart != nil
	if u.start == 0 && selects && !c.Null {
		if err := selector.CheckText(data); err != nil {
			return 0, err
		}
	}
	if c.Cost == nil || !u.role.isJudged() || c.isDirective(data) {
		return 0, nil
	}
	switch tokens, err = c.Cost(data); {
	case err == nil && tokens < 0:
		return 0, &LineError{u.line, errors.New("the cost is negative")}
	case err == nil:
		return tokens, nil
	case isBlank(data) || c.Pass != nil && c.Pass(data) || f.engine.stopped.Load():
		return 0, nil
	}
	return 0, &LineError{u.line, err}
}
