package stream

import (
	"context"
	"errors"
	"io"
	"time"
)

// ErrTimeout means that no input came in the time given.
var ErrTimeout = errors.New("the input is quiet")

// A source is a reader that can be given up on. Its waits end with ErrTimeout,
// or with the error of their context.
type source interface {
	// wait returns when read would not block.
	wait(ctx context.Context, timeout time.Duration) error
	// read returns some bytes or an error, never both.
	read(ctx context.Context, buf []byte, timeout time.Duration) (int, error)
	close()
}

func newReaderSource(r io.Reader) *readerSource {
	return &readerSource{reader: r, buf: make([]byte, slowReadSize), done: make(chan struct{}, 1)}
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

func (s *readerSource) wait(ctx context.Context, timeout time.Duration) error {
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
	var expired <-chan time.Time
	if timeout != Forever {
		expired = time.After(timeout)
	}
	select {
	case <-s.done:
		s.reading = false
		return nil
	case <-expired:
		return ErrTimeout
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *readerSource) readOnce() {
	n, err := s.reader.Read(s.buf)
	s.unread, s.err = s.buf[:n], err
	s.done <- struct{}{}
}

func (s *readerSource) read(ctx context.Context, buf []byte, timeout time.Duration) (int, error) {
	if err := s.wait(ctx, timeout); err != nil {
		return 0, err
	}
	if len(s.unread) == 0 {
		return 0, s.err
	}
	n := copy(buf, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *readerSource) close() {}
