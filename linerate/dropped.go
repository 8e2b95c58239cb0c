package linerate

import (
	"bufio"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/shaper"
)

// droppedDelay is how long a dropped unit may wait to share a write with others.
const droppedDelay = 20 * time.Millisecond

// drop saves and reports a span that is not forwarded. Any goroutine may call it.
func (p *Pipe) drop(s span, why shaper.Reason) {
	if why == shaper.ReasonClosed || why == shaper.ReasonSend {
		p.takeBackIfStopped()
		p.noteUnsent(s)
	}
	if p.dropped != nil {
		p.dropped.write(s.data)
	}
	if p.config.OnDrop != nil {
		p.config.OnDrop(s.data, why)
	}
}

// droppedLog writes to [Config.Dropped].
type droppedLog struct {
	fail func(error)

	mu      sync.Mutex
	buf     *bufio.Writer
	flusher *time.Timer // runs while buf holds anything
}

func newDroppedLog(w io.Writer) *droppedLog {
	if w == nil {
		return nil
	}
	return &droppedLog{buf: bufio.NewWriterSize(w, stream.ReadSize)}
}

func (d *droppedLog) write(data []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(data) > d.buf.Available() {
		_ = d.buf.Flush() // so that no unit is cut between two writes; Write repeats the error
	}
	if _, err := d.buf.Write(data); err != nil {
		d.fail(err)
	} else if d.flusher == nil {
		d.flusher = time.AfterFunc(droppedDelay, func() { _ = d.flush() }) // Run reports the error
	}
}

// flush returns the first error so far.
func (d *droppedLog) flush() error {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.flusher != nil {
		d.flusher.Stop()
		d.flusher = nil
	}
	if err := d.buf.Flush(); err != nil {
		d.fail(err)
		return fmt.Errorf("saving dropped lines: %w", err)
	}
	return nil
}
