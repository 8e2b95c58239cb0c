package linerate

import (
	"bytes"
	"io"
	"slices"
	"sync"

	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/shaper/driver/unread"
)

// copiedLines is the largest allowance at which the output is copied without
// [Config.Dropped]: over a million lines a second, copying would slow it.
const copiedLines = 1 << 16

// An outputCopy holds the end of the output, until the reader has taken it.
// Ctrl-C ends the reader too, and what it has not read vanishes with the pipe.
type outputCopy struct {
	mu sync.Mutex
	gathered
	start    int64 // of buf in the output
	nextTrim int   // the size of buf at which to forget what has been read
}

// newOutputCopy returns nil where nothing is to be taken back.
func newOutputCopy(p *Pipe, dst io.Writer) *outputCopy {
	stats := p.shaper.Stats()
	slow := unread.AllowanceOf(slices.Concat(stats.Limits, stats.Total)).Units <= copiedLines
	if p.config.Unit != Lines || !stream.TellsUnread(dst) || p.dropped == nil && !slow {
		return nil
	}
	p.in.MaySplice = false // spliced bytes never reach our memory
	return new(outputCopy)
}

// add is called before data is written to out.
func (c *outputCopy) add(out *stream.Output, data []byte, parts ...part) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.buf) > c.nextTrim {
		c.forgetBefore(out.Taken())
		c.nextTrim = 2*len(c.buf) + stream.ReadSize
	}
	if need := len(c.buf) + len(data); need > cap(c.buf) {
		// Large steps, as each outgrown buffer stays in memory, and untouched pages cost nothing.
		c.buf = slices.Grow(c.buf, min(8*need, need+2<<20))
	}
	c.buf = append(c.buf, data...)
	c.parts = append(c.parts, parts...)
}

// forgetBefore forgets the parts that end by that place in the output.
func (c *outputCopy) forgetBefore(end int64) {
	size, n := 0, 0
	for ; n < len(c.parts) && c.start+int64(size)+int64(c.parts[n].size) <= end; n++ {
		size += int(c.parts[n].size)
	}
	c.start += int64(size)
	c.buf = slices.Delete(c.buf, 0, size)
	c.parts = slices.Delete(c.parts, 0, n)
}

// takeBack treats what a reader that has gone left unread as never sent. It
// runs once, before a stop drops anything newer, so that the saved lines are in order.
func (p *Pipe) takeBack() {
	c := p.copied
	from, to := p.out.Leftover()
	if from == to {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgetBefore(from)
	at := c.start
	for s := range c.spans() {
		read, written := int(max(0, from-at)), int(min(to-at, int64(len(s.data))))
		at += int64(len(s.data))
		if written <= 0 || s.offset == inserted {
			continue
		}
		if written < len(s.data) {
			s, _ = s.cutAt(written, p.unitsIn(s, written))
		}
		// A line that was read in part is taken back whole.
		if _, isRun := p.framer.(*runFramer); isRun {
			whole := bytes.LastIndexByte(s.data[:read], p.delimiter) + 1
			_, s = s.cutAt(whole, p.unitsIn(s, whole))
		}
		p.takenBack += int64(s.units)
		p.noteUnsent(s)
		if p.dropped != nil {
			p.dropped.write(s.data)
		}
	}
}

// takeBackIfStopped may be called from any goroutine, and returns once it is done.
func (p *Pipe) takeBackIfStopped() {
	select {
	case <-p.stopping:
		if p.copied != nil {
			p.takeBackOnce.Do(p.takeBack)
		}
	default:
	}
}
