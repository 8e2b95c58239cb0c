//go:build unix

package stream

import (
	"cmp"
	"context"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// A fileSource reads only once poll(2) says that it can, so no read is ever left under way.
type fileSource struct {
	from *descriptor
	wake *wakeup
}

func newFileSource(ctx context.Context, d *descriptor) (source, error) {
	wake, err := newWakeup(ctx)
	if err != nil {
		d.close()
		return nil, err
	}
	return &fileSource{d, wake}, nil
}

func (s *fileSource) close() {
	s.wake.close()
	s.from.close()
}

func (s *fileSource) wait(ctx context.Context, timeout time.Duration) error {
	if err := cmp.Or(ctx.Err(), s.from.pathError("read", s.from.checkOpen())); err != nil || s.from.isRegular() {
		return err
	}
	wake := s.wake
	if ctx.Done() == nil {
		wake = nil // it may have fired, and this wait is to go on regardless
	}
	switch events, err := s.from.poll(unix.POLLIN, wake, timeout); {
	case err != nil || events != 0:
		return s.from.pathError("poll", err)
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return ErrTimeout
}

func (s *fileSource) read(ctx context.Context, buf []byte, timeout time.Duration) (int, error) {
	for {
		if err := s.wait(ctx, timeout); err != nil {
			return 0, err
		}
		switch n, err := unix.Read(s.from.fd, buf); {
		case n > 0:
			return n, nil
		case err == nil:
			return 0, io.EOF
		case !mustRetry(err):
			return 0, s.from.pathError("read", err)
		}
	}
}
