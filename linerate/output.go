package linerate

import (
	"context"
	"io"
)

// output gathers small pieces into one write. After an error it writes no more.
type output struct {
	to         io.Writer
	descriptor descriptor
	buf        []byte
	err        error
	fail       context.CancelCauseFunc
}

// open readies the output for a run, and returns the function that ends it.
func (o *output) open(ctx context.Context) (closeOutput func(), err error) {
	if o.descriptor = openDescriptor(o.to); o.descriptor.valid() {
		o.to = o.descriptor
	}
	unwatch, err := o.watch(ctx)
	if err != nil {
		o.descriptor.close()
		return nil, err
	}
	return func() {
		unwatch()
		o.descriptor.close()
	}, nil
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
