package linerate

import (
	"fmt"
	"sync"
	"time"
)

// droppedLog saves dropped units, which may come from any goroutine.
type droppedLog struct {
	mu sync.Mutex
	output
	flusher *time.Timer // runs while buf holds anything
}

func (d *droppedLog) write(data []byte) {
	if d.to == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.output.write(data)
	if d.flusher == nil && len(d.buf) > 0 {
		d.flusher = time.AfterFunc(quiet/10, func() { _ = d.close() }) // Run reports the error
	}
}

// close flushes, and returns the first error so far.
func (d *droppedLog) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.flusher != nil {
		d.flusher.Stop()
		d.flusher = nil
	}
	if d.flush(); d.err != nil {
		return fmt.Errorf("saving dropped lines: %w", d.err)
	}
	return nil
}
