package linerate

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"
)

// output gathers small pieces into one write. After an error it writes no more.
type output struct {
	to         io.Writer
	descriptor descriptor
	buf        []byte
	err        error
	fail       context.CancelCauseFunc
}

func newOutput(w io.Writer) output {
	o := output{to: w, descriptor: descriptorOf(w)}
	if o.descriptor.valid() {
		o.to = o.descriptor
	}
	return o
}

func (o *output) write(data []byte) {
	if len(data) >= minSplice {
		o.flush()
		o.send(data)
		return
	}
	if len(o.buf)+len(data) > readSize {
		o.flush()
	}
	o.buf = append(o.buf, data...)
}

func (o *output) flush() {
	if len(o.buf) > 0 {
		o.send(o.buf)
		o.buf = o.buf[:0]
	}
}

func (o *output) send(data []byte) {
	if o.err != nil {
		return
	}
	n, err := o.to.Write(data)
	if err == nil && n < len(data) {
		err = io.ErrShortWrite
	}
	if err != nil {
		o.abort(err)
	}
}

func (o *output) abort(err error) {
	if o.err == nil {
		o.err = err
		o.fail(err)
	}
}

// unblock widens a full pipe once more, so that a write that waits for a
// stalled reader can finish its line.
func (o *output) unblock() { widen(o.descriptor, widestPipe) }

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
