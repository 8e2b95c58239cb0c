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
	config    *Config
	in        *stream.Input
	engine    *engine
	out       *writer
	delimiter byte

	scanned int64 // the input up to here holds no delimiter that is not handed over
	lines   int64
	isRaw   bool // the input was last handed over as raw bytes

	open   bool          // the last span was the start of a line
	reason shaper.Reason // why it was dropped, if it was
}

func newRunFramer(p *Pipe, hooks *shaper.Hooks[span], options *driver.Options[span]) *runFramer {
	f := &runFramer{config: &p.config, in: p.in, engine: p.engine, out: p.writer, delimiter: p.config.delimiter()}
	options.Split, options.RawBytes = f.split, p.config.Unit == Bytes || p.config.followsLimits
	w := p.writer
	if p.config.queues() {
		w.connect(hooks)
		return f
	}
	p.in.MaySplice = true
	hooks.Forward = func(s span) {
		w.forward(s)
		f.reason = ""
	}
	hooks.Drop = func(s span, why shaper.Reason) {
		w.drop(s, why)
		f.reason = why
	}
	return f
}

// split cuts off as much of a run as fits in room, and at least one unit.
func (f *runFramer) split(run span, room shaper.Cost) (head, tail span) {
	most := int(min(int64(len(run.data)), room.Bytes))
	if run.kind == byteRun {
		return run.cutShort(max(1, most), f.delimiter)
	}
	size, lines := firstLines(run.data[:most], room.Units, f.delimiter)
	if lines == 0 {
		size, lines = lineSize(run.data, f.delimiter), 1
	}
	if size == 0 {
		return run, span{}
	}
	return run.cutAt(size, lines)
}

func (f *runFramer) midLine() bool { return f.open && !f.isRaw && f.reason == "" && !f.out.cutOff }

func (f *runFramer) nextSource() error { return nil }

func (f *runFramer) holding() bool { return f.in.Start < f.in.End && f.mayStream() }

// mayStream reports whether a line can be judged before its length is known.
func (f *runFramer) mayStream() bool {
	return !f.config.queues() && !f.engine.Counts(shaper.Bytes)
}

func (f *runFramer) frame(why event) error {
	in := f.in
	if f.isRaw = f.frameRaw(); f.isRaw {
		return nil
	}
	if f.open {
		f.continueLine()
	}
	f.handWholeLines()
	switch partial := in.End - in.Start; {
	case partial == 0:
	case partial > f.config.MaxLine && !f.mayStream():
		return &TooLongError{f.lines + 1, f.config.MaxLine}
	case why == ending:
		f.hand(in.End, 1)
	case (why == silence || partial >= stream.ReadSize) && f.mayStream():
		f.hand(in.End, 1)
		f.open = true
	}
	return nil
}

// handWholeLines stops at a line that is too long. To find it, it makes no run
// longer than a line may be.
func (f *runFramer) handWholeLines() {
	for in := f.in; in.Start < in.End; {
		from, to := max(f.scanned, in.Start), in.End
		if to-in.Start > f.config.MaxLine && !f.mayStream() {
			to = max(from, in.Start+f.config.MaxLine)
		}
		size, lines := wholeLines(in.Bytes(from, to), f.delimiter)
		if f.scanned = to; lines == 0 {
			return
		}
		f.hand(from+int64(size), lines)
	}
}

func (f *runFramer) hand(end, units int64) {
	f.engine.Handle(span{data: f.in.Bytes(f.in.Start, end), offset: f.in.Start, units: int32(units), kind: lineRun})
	f.in.Start, f.lines = end, f.lines+units
}

// continueLine gives more of the open line the verdict of its first part.
func (f *runFramer) continueLine() {
	rest := span{data: f.in.Bytes(f.in.Start, f.in.End), offset: f.in.Start, kind: lineRun}
	if size := lineSize(rest.data, f.delimiter); size > 0 {
		rest.data, f.open = rest.data[:size], false
	}
	switch {
	case len(rest.data) == 0:
	case !f.config.Drop && !f.mayStream(): // a byte limit has been set since the line began
		f.engine.Handle(rest)
	default:
		f.engine.follow(rest, f.reason)
	}
	f.in.Start = rest.end()
}
