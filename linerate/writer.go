package linerate

import (
	"iter"

	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/shaper"
)

// gathered is what has been forwarded and waits for the next flush, to share one write.
type gathered struct {
	buf   []byte
	parts []part
}

// A part describes one span in a buffer.
type part struct {
	offset      int64 // in the input, or inserted
	tokens      int64
	size, units int32
	tag         uint32
}

func partOf(s span) part { return part{s.offset, s.tokens, int32(len(s.data)), s.units, s.tag} }

func (g *gathered) spans() iter.Seq[span] {
	return func(yield func(span) bool) {
		rest := g.buf
		for _, part := range g.parts {
			if !yield(span{data: rest[:part.size], offset: part.offset, tokens: part.tokens, units: part.units, tag: part.tag}) {
				return
			}
			rest = rest[part.size:]
		}
	}
}

// inserted is the offset of text that is not from the input.
const inserted = -1

// forward writes s by the next flush, and has it counted as sent or lost.
// Calls of forward, insert and flush must not overlap.
func (p *Pipe) forward(s span) {
	// After a stop, only the rest of a line may go. Many units may have passed
	// at once, and a slow reader would take longer than a signal allows.
	if p.cutOff || s.units > 0 && p.stopped.Load() {
		p.flush()
		p.abandon(s)
		return
	}
	if p.unread != nil {
		p.unread.forward(s)
	} else {
		p.write(s)
	}
}

// connectQueue sets the hooks for spans that may have to outlive the input's window.
func (p *Pipe) connectQueue(hooks *shaper.Hooks[span]) {
	hooks.Keep, hooks.Size = span.keep, span.size
	hooks.Forward = func(s span) {
		p.forward(s)
		s.release()
	}
	hooks.Drop = func(s span, why shaper.Reason) {
		p.drop(s, why)
		s.release()
	}
}

// insert writes text of the Pipe's own, which is neither limited nor counted.
func (p *Pipe) insert(text []byte) { p.write(span{data: text, offset: inserted}) }

func (p *Pipe) write(s span) {
	g := &p.gathered
	switch {
	case p.in.MaySplice && s.offset != inserted && p.in.Splices(s.offset, s.end()):
		if p.flush(); p.cutOff {
			p.abandon(s)
			return
		}
		p.account(s, p.in.Send(s.offset, s.end()))
	case p.fitsNoDatagram(s.data):
		p.shaper.Lost(s.cost(), ReasonTooLong)
		p.drop(s, ReasonTooLong)
	case len(s.data) >= stream.MinSplice && p.datagrams == nil: // not worth a copy
		p.flush()
		p.account(s, p.writeOut(s.data, partOf(s)))
	default:
		if len(g.buf)+len(s.data) > stream.ReadSize {
			p.flush()
		}
		g.buf = append(g.buf, s.data...)
		g.parts = append(g.parts, partOf(s))
	}
}

func (p *Pipe) writeOut(data []byte, parts ...part) int {
	if p.cutOff {
		return 0
	}
	p.copied.add(p.out, data, parts...)
	return p.out.Write(data)
}

func (p *Pipe) flush() {
	g := &p.gathered
	switch {
	case len(g.parts) == 0:
	case p.datagrams != nil:
		p.sendGathered()
	default:
		p.writeGathered()
	}
	g.buf, g.parts = g.buf[:0], g.parts[:0]
}

func (p *Pipe) writeGathered() {
	var sent shaper.Cost
	written := p.writeOut(p.gathered.buf, p.gathered.parts...)
	for s := range p.gathered.spans() {
		switch {
		case written < len(s.data):
			p.account(s, max(written, 0))
		case s.offset != inserted:
			sent = sent.Plus(s.cost())
		}
		written -= len(s.data)
	}
	p.shaper.Sent(sent)
}

// account counts a span, of which the first bytes are written. If a stop has
// cut the write short, it first tries to finish the unit that was under way.
func (p *Pipe) account(s span, written int) {
	if written < len(s.data) && !p.cutOff {
		end := p.boundary(s, written)
		written += p.out.Finish(s.data[written:end])
		p.cutShort = written < end
	}
	switch {
	case s.offset == inserted:
		p.cutOff = p.cutOff || written < len(s.data)
	case written == len(s.data):
		p.shaper.Sent(s.cost())
	default:
		sent, unsent := s.cutAt(written, p.unitsIn(s, written))
		p.shaper.Sent(sent.cost())
		p.abandon(unsent)
	}
}

// boundary is the first place in s, from size on, where the output may end.
func (p *Pipe) boundary(s span, size int) int {
	_, isRun := p.framer.(*runFramer)
	switch {
	case isRun && s.tag == raw, !isRun && p.config.Unit == Bytes, size == 0 && (s.units > 0 || s.offset == inserted):
		return size
	case isRun:
		from := max(size-1, 0)
		if n := lineSize(s.data[from:], p.delimiter); n > 0 {
			return from + n
		}
	}
	return len(s.data)
}

// unitsIn counts the units that are whole in the first size bytes of s, but not all of it.
func (p *Pipe) unitsIn(s span, size int) int64 {
	switch {
	case s.units <= 1:
		return 0
	case p.config.Unit == Bytes && !p.config.followsLimits:
		return int64(size)
	}
	return countLines(s.data[:size], p.delimiter)
}

// abandon drops a span that has passed the limit, and all that pass after it.
func (p *Pipe) abandon(s span) {
	if p.in.MaySplice {
		p.in.Load()
	}
	p.cutOff = true
	why := shaper.ReasonClosed
	if p.out.Failed() {
		why = shaper.ReasonSend
	}
	p.shaper.Lost(s.cost(), why)
	p.drop(s, why)
}
