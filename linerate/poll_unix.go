//go:build unix

package linerate

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A bell is a descriptor that becomes readable when a context ends.
type bell struct {
	fd            int
	heard, ringer *os.File
	disarm        func() bool
}

func newBell(ctx context.Context) (*bell, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	b := &bell{fd: int(r.Fd()), heard: r, ringer: w}
	b.disarm = context.AfterFunc(ctx, b.ring)
	return b, nil
}

func (b *bell) ring() { _ = b.ringer.Close() }

func (b *bell) close() {
	b.disarm()
	b.ring()
	_ = b.heard.Close()
}

type fileSource struct {
	from descriptor
	bell *bell
}

func newFileSource(ctx context.Context, d descriptor) (source, error) {
	bell, err := newBell(ctx)
	if err != nil {
		d.close()
		return nil, err
	}
	return &fileSource{d, bell}, nil
}

func (s *fileSource) descriptor() descriptor { return s.from }

func (s *fileSource) close() {
	s.bell.close()
	s.from.close()
}

func (s *fileSource) wait(ctx context.Context, patience time.Duration) error {
	if err := cmp.Or(ctx.Err(), s.from.pathError("read", s.from.checkOpen())); err != nil || s.from.isRegular() {
		return err
	}
	bell := s.bell
	if ctx.Done() == nil {
		bell = nil // it may have rung, and this wait is to go on regardless
	}
	switch events, err := s.from.poll(unix.POLLIN, bell, patience); {
	case err != nil || events != 0:
		return s.from.pathError("poll", err)
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return errSilence
}

func (s *fileSource) read(ctx context.Context, buf []byte, patience time.Duration) (int, error) {
	for {
		if err := s.wait(ctx, patience); err != nil {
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

// watch fails the output as soon as its reader has gone, without a write. A
// FIFO that was opened for reading too has a reader, and reports nothing.
func (o *output) watch(ctx context.Context) (stop func(), err error) {
	if !o.descriptor.isPipe() && o.descriptor.kind != fs.ModeSocket {
		return func() {}, nil
	}
	bell, err := newBell(ctx)
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if events, _ := o.descriptor.poll(hangUpEvents, bell, forever); events&(unix.POLLERR|unix.POLLHUP) != 0 {
			o.fail(o.descriptor.pathError("write", unix.EPIPE))
		}
	}()
	return func() {
		bell.ring()
		<-done
		bell.close()
	}, nil
}

// hangUpEvents is implied on Linux, but macOS reports only what it is asked for.
const hangUpEvents = unix.POLLHUP
