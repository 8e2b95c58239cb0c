package capture

import (
	"cmp"
	"context"
	"io"
	"time"
)

const idleAfter = 200 * time.Millisecond

// A readAheadReader reads one buffer ahead, on another goroutine. That uses a
// second core, and lets its caller act, or give up, while a read is blocked.
type readAheadReader struct {
	ctx    context.Context
	source io.Reader
	before func() error // comes before each wait; an error ends the reading
	idle   func()       // comes once in a read that takes long

	current, ahead chunk
	done           chan struct{} // closed once ahead has been read
}

type chunk struct {
	buffer, unread []byte
	err            error
}

func (r *readAheadReader) Read(p []byte) (int, error) {
	if len(r.current.unread) == 0 && r.current.err == nil {
		if err := r.await(); err != nil {
			return 0, err
		}
		if r.current, r.ahead = r.ahead, r.current; r.current.err == nil {
			r.readAhead()
		}
	}
	n := copy(p, r.current.unread)
	if r.current.unread = r.current.unread[n:]; len(r.current.unread) > 0 {
		return n, nil
	}
	return n, r.current.err
}

func (r *readAheadReader) readAhead() {
	c, done := &r.ahead, make(chan struct{})
	if r.done = done; c.buffer == nil {
		c.buffer = make([]byte, bufferSize)
	}
	go func() {
		defer close(done)
		n, err := r.source.Read(c.buffer)
		c.unread, c.err = c.buffer[:n], err
	}()
}

func (r *readAheadReader) await() error {
	if err := cmp.Or(r.before(), r.ctx.Err()); err != nil {
		return err
	}
	if r.done == nil {
		r.readAhead()
	}
	for silence := time.After(idleAfter); ; {
		select {
		case <-r.done:
			return nil
		case <-r.ctx.Done():
			return r.ctx.Err()
		case <-silence:
			r.idle()
			if err := r.before(); err != nil {
				return err
			}
		}
	}
}
