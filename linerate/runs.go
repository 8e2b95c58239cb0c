package linerate

import (
	"bytes"

	"github.com/throttle/throttle/shaper"
)

// runFramer hands over all that has been read as one run, for the Shaper to
// split. Lines are counted, never visited, and one that is too long to wait
// for is judged by its first part.
type runFramer struct {
	*Pipe
	scanned int64 // the input up to here holds no delimiter that is not handed over
	lines   int64

	// open says that the last span was the start of a line; fate is why it was dropped, if it was.
	open bool
	fate shaper.Reason
}

func newRunFramer(p *Pipe, hooks *shaper.Hooks[span]) *runFramer {
	f := &runFramer{Pipe: p}
	p.in.mayPeek, p.in.blind = true, p.config.Unit == Bytes
	hooks.Forward = func(s span) {
		p.in.send(s.data)
		p.countUnflushed(s)
		f.fate = ""
	}
	hooks.Drop = func(s span, why shaper.Reason) {
		p.in.take()
		p.recordDrop(s.data, why)
		f.fate = why
	}
	hooks.Split = splitBytes
	if p.config.Unit == Lines {
		hooks.Split = func(run span, room shaper.Cost) (head, tail span) { return splitLines(run, room, p.delimiter) }
	}
	return f
}

func (f *runFramer) midLine() bool { return f.open && f.fate == "" && f.out.err == nil }

func (f *runFramer) holding() bool { return f.in.start < f.in.end && f.mayStream() }

// mayStream reports whether a line can be judged before its length is known.
func (f *runFramer) mayStream() bool { return !counts(f.Stats().Limits, shaper.Bytes) }

func (f *runFramer) frame(why event) error {
	in := &f.in
	if f.config.Unit == Bytes {
		f.hand(in.end, in.end-in.start)
		return nil
	}
	if f.open {
		f.continueLine()
	}
	fresh := in.bytes(min(max(f.scanned, in.start), in.end), in.end)
	f.scanned = in.end
	if lines := bytes.Count(fresh, []byte{f.delimiter}); lines > 0 {
		end := in.end - int64(len(fresh)-lastIndex(fresh, f.delimiter, lines)-1)
		if err := f.checkLengths(end); err != nil {
			return err
		}
		if end < in.end && in.splicing() && f.mayStream() {
			// Whole pages are copied much faster, by us and by our reader.
			end, lines, f.open = in.end, lines+1, true
		}
		f.hand(end, int64(lines))
	}
	switch partial := in.end - in.start; {
	case partial == 0:
	case why == ending:
		f.hand(in.end, 1)
	case (why == silence || partial >= readSize) && f.mayStream():
		f.hand(in.end, 1)
		f.open = true
	case partial > f.config.MaxLine && !f.mayStream():
		return &TooLongError{f.lines + 1, f.config.MaxLine}
	}
	return nil
}

// lastIndex finds the last of n delimiters. Searching back is byte by byte, so
// among long lines it is quicker to search forward.
func lastIndex(data []byte, delimiter byte, n int) int {
	if len(data)/n < 8192 {
		return bytes.LastIndexByte(data, delimiter)
	}
	size, _ := firstLines(data, int64(n), delimiter)
	return size - 1
}

// checkLengths hands over the lines before one that is too long, and reports it.
func (f *runFramer) checkLengths(end int64) error {
	if end-f.in.start <= f.config.MaxLine || f.mayStream() {
		return nil
	}
	for from, lines := f.in.start, int64(0); from < end; lines++ {
		size := int64(bytes.IndexByte(f.in.bytes(from, end), f.delimiter) + 1)
		if size > f.config.MaxLine {
			f.hand(from, lines)
			return &TooLongError{f.lines + 1, f.config.MaxLine}
		}
		from += size
	}
	return nil
}

func (f *runFramer) hand(end, units int64) {
	if end > f.in.start {
		f.shaper.Handle(span{data: f.in.bytes(f.in.start, end), units: int32(units)})
		f.in.start, f.lines = end, f.lines+units
	}
}

// continueLine gives more of the open line the fate of its first part.
func (f *runFramer) continueLine() {
	rest := f.in.bytes(f.in.start, f.in.end)
	if i := bytes.IndexByte(rest, f.delimiter); i >= 0 {
		rest, f.open = rest[:i+1], false
	}
	switch {
	case len(rest) == 0:
	case f.fate == "":
		f.shaper.Bypass(span{data: rest})
	default:
		f.shaper.Discard(span{data: rest}, f.fate)
	}
	f.in.start += int64(len(rest))
}
