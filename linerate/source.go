package linerate

import (
	"context"
	"errors"
	"io"
	"time"
)

// forever is the patience that never runs out.
const forever time.Duration = -1

var errSilence = errors.New("the input is quiet")

// A source is a reader that can be given up on. Its waits end with errSilence
// after patience, or with the error of their context.
type source interface {
	// wait returns when read would not block.
	wait(ctx context.Context, patience time.Duration) error
	// read returns some bytes or an error, never both.
	read(ctx context.Context, buf []byte, patience time.Duration) (int, error)
	descriptor() descriptor
	close()
}

func newSource(ctx context.Context, r io.Reader) (source, error) {
	if d := openDescriptor(r); d.valid() {
		return newFileSource(ctx, d)
	}
	return &readerSource{reader: r, buf: make([]byte, slowReadSize), done: make(chan struct{}, 1)}, nil
}

// readerSource reads on a goroutine of its own, and only when asked to.
type readerSource struct {
	reader  io.Reader
	buf     []byte
	done    chan struct{}
	reading bool

	// The goroutine sets these, and they may be used once it is done.
	unread []byte
	err    error
}

func (s *readerSource) wait(ctx context.Context, patience time.Duration) error {
	if !s.reading {
		if len(s.unread) > 0 || s.err != nil {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		s.reading = true
		go s.readOnce()
	}
	var timeout <-chan time.Time
	if patience != forever {
		timeout = time.After(patience)
	}
	select {
	case <-s.done:
		s.reading = false
		return nil
	case <-timeout:
		return errSilence
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *readerSource) readOnce() {
	n, err := s.reader.Read(s.buf)
	s.unread, s.err = s.buf[:n], err
	s.done <- struct{}{}
}

func (s *readerSource) read(ctx context.Context, buf []byte, patience time.Duration) (int, error) {
	if err := s.wait(ctx, patience); err != nil {
		return 0, err
	}
	if len(s.unread) == 0 {
		return 0, s.err
	}
	n := copy(buf, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *readerSource) descriptor() descriptor { return descriptor{} }
func (s *readerSource) close()                 {}
