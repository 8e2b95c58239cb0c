package linerate

import (
	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

// runFramer hands over all that has been read as one run, for the Shaper to
// split. Lines are counted, never visited, and one that is too long to wait
// for is judged by its first part.
type runFramer struct {
	*Pipe
	queues  bool
	scanned int64 // the input up to here holds no delimiter that is not handed over
	lines   int64
	isRaw   bool // the input was last handed over as raw bytes

	// open says that the last span was the start of a line; fate is why it was dropped, if it was.
	open bool
	fate shaper.Reason
}

func newRunFramer(p *Pipe, hooks *shaper.Hooks[span], options *driver.Options[span]) *runFramer {
	f := &runFramer{Pipe: p, queues: p.config.queues()}
	options.Split = f.split
	if f.queues {
		p.connectQueue(hooks)
		return f
	}
	p.in.MaySplice = true
	hooks.Forward = func(s span) {
		p.forward(s)
		f.fate = ""
	}
	hooks.Drop = func(s span, why shaper.Reason) {
		p.in.Load()
		p.drop(s, why)
		f.fate = why
	}
	return f
}

// split cuts off as much of a run as fits in room, and at least one unit.
func (f *runFramer) split(run span, room shaper.Cost) (head, tail span) {
	if run.tag == raw {
		size := max(1, min(int64(len(run.data)), room.Bytes))
		return run.cutAt(int(size), min(size, int64(run.units)))
	}
	size, lines := firstLines(run.data[:min(int64(len(run.data)), room.Bytes)], room.Units, f.delimiter)
	if lines == 0 {
		size, lines = lineSize(run.data, f.delimiter), 1
	}
	if size == 0 {
		return run, span{}
	}
	return run.cutAt(size, lines)
}

func (f *runFramer) midLine() bool { return f.open && !f.isRaw && f.fate == "" && !f.cutOff }

func (f *runFramer) holding() bool { return f.in.Start < f.in.End && f.mayStream() }

// mayStream reports whether a line can be judged before its length is known.
func (f *runFramer) mayStream() bool {
	return !f.queues && !f.shaper.Counts(shaper.Bytes)
}

func (f *runFramer) frame(why event) error {
	in := f.in
	if f.isRaw = f.frameRaw(); f.isRaw {
		return nil
	}
	if f.open {
		f.continueLine()
	}
	fresh := in.Bytes(min(max(f.scanned, in.Start), in.End), in.End)
	f.scanned = in.End
	if size, lines := wholeLines(fresh, f.delimiter); lines > 0 {
		end := in.End - int64(len(fresh)-size)
		if err := f.checkLengths(end); err != nil {
			return err
		}
		if end < in.End && in.Splicing() && f.mayStream() {
			// Whole pages are copied much faster, by us and by our reader.
			end, lines, f.open = in.End, lines+1, true
		}
		f.hand(end, lines)
	}
	switch partial := in.End - in.Start; {
	case partial == 0:
	case why == ending:
		f.hand(in.End, 1)
	case (why == silence || partial >= stream.ReadSize) && f.mayStream():
		f.hand(in.End, 1)
		f.open = true
	case partial > f.config.MaxLine && !f.mayStream():
		return &TooLongError{f.lines + 1, f.config.MaxLine}
	}
	return nil
}

// checkLengths hands over the lines before one that is too long, and reports it.
func (f *runFramer) checkLengths(end int64) error {
	if end-f.in.Start <= f.config.MaxLine || f.mayStream() {
		return nil
	}
	for from, lines := f.in.Start, int64(0); from < end; lines++ {
		size := int64(lineSize(f.in.Bytes(from, end), f.delimiter))
		if size > f.config.MaxLine {
			f.hand(from, lines)
			return &TooLongError{f.lines + 1, f.config.MaxLine}
		}
		from += size
	}
	return nil
}

func (f *runFramer) hand(end, units int64) {
	if end > f.in.Start {
		f.shaper.Handle(span{data: f.in.Bytes(f.in.Start, end), offset: f.in.Start, units: int32(units)})
		f.in.Start, f.lines = end, f.lines+units
	}
}

// continueLine gives more of the open line the fate of its first part.
func (f *runFramer) continueLine() {
	rest := span{data: f.in.Bytes(f.in.Start, f.in.End), offset: f.in.Start}
	if size := lineSize(rest.data, f.delimiter); size > 0 {
		rest.data, f.open = rest.data[:size], false
	}
	switch {
	case len(rest.data) == 0:
	case !f.config.Drop && !f.mayStream(): // a byte limit has been set since the line began
		f.shaper.Handle(rest)
	default:
		f.pass(rest)
	}
	f.in.Start = rest.end()
}

// pass gives s the fate of the last span, uncharged.
func (f *runFramer) pass(s span) {
	if f.fate == "" {
		f.shaper.Bypass(s)
	} else {
		f.shaper.Discard(s, f.fate)
	}
}
