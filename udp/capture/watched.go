package capture

import (
	"cmp"
	"context"
	"io"
	"time"
)

const quietAfter = 200 * time.Millisecond

// A watchedReader lets its caller act, or give up, while a read is blocked.
type watchedReader struct {
	ctx    context.Context
	source io.Reader
	before func() error // comes before each wait; an error ends the reading
	quiet  func()       // comes once in a read that takes long
}

// Read leaves the read running if it fails for another reason, so p must not be
// used after an error.
func (r *watchedReader) Read(p []byte) (int, error) {
	var (
		n       int
		readErr error
		done    = make(chan struct{})
	)
	if err := cmp.Or(r.before(), r.ctx.Err()); err != nil {
		return 0, err
	}
	go func() {
		n, readErr = r.source.Read(p)
		close(done)
	}()
	for silence := time.After(quietAfter); ; {
		select {
		case <-done:
			return n, readErr
		case <-r.ctx.Done():
			return 0, r.ctx.Err()
		case <-silence:
			r.quiet()
			if err := r.before(); err != nil {
				return 0, err
			}
		}
	}
}
