package linerate

import (
	"bufio"
	"fmt"
	"sync"
	"time"

	"github.com/throttle/throttle/linerate/internal/stream"
)

// droppedDelay is how long a dropped unit may wait to share a write with others.
const droppedDelay = 20 * time.Millisecond

// droppedLog writes to [Config.Dropped].
type droppedLog struct {
	config *Config
	fail   func(error)

	mu      sync.Mutex
	buf     *bufio.Writer
	flusher *time.Timer // runs while buf holds anything
	midLine int64       // where the last span ended in the input, if that was inside a line
}

func newDroppedLog(c *Config) *droppedLog {
	if c.Dropped == nil {
		return nil
	}
	return &droppedLog{config: c, buf: bufio.NewWriterSize(c.Dropped, stream.ReadSize)}
}

// write saves a span. A failed buffer keeps its error, so one check of it is enough.
func (d *droppedLog) write(s span) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(s.data) == 0 {
		return
	}
	// The input's last line may lack its ending, and be dropped before older ones.
	delimiter := d.config.delimiter()
	if d.midLine > 0 && d.midLine != s.offset {
		_ = d.buf.WriteByte(delimiter)
	}
	if d.midLine = 0; s.data[len(s.data)-1] != delimiter && d.config.hasLines() {
		d.midLine = s.end()
	}
	if len(s.data) > d.buf.Available() {
		_ = d.buf.Flush() // so that no unit is cut between two writes
	}
	if _, err := d.buf.Write(s.data); err != nil {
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
