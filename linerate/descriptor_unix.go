//go:build unix

package linerate

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A descriptor is an open file, used through poll(2). Other processes may
// share it, so it is never made non-blocking, and may have been made so.
type descriptor struct {
	file *os.File
	fd   int
	kind fs.FileMode
}

// descriptorOf returns the zero descriptor unless stream is an open os.File.
func descriptorOf[S any](stream S) (d descriptor) {
	file, ok := any(stream).(*os.File)
	if !ok {
		return d
	}
	info, statErr := file.Stat()
	conn, err := file.SyscallConn()
	if statErr == nil && err == nil {
		// Unlike Fd, this leaves the blocking mode alone.
		_ = conn.Control(func(fd uintptr) { d = descriptor{file, int(fd), info.Mode().Type()} })
	}
	return d
}

func (d descriptor) valid() bool     { return d.file != nil }
func (d descriptor) isPipe() bool    { return d.kind == fs.ModeNamedPipe }
func (d descriptor) isRegular() bool { return d.valid() && d.kind.IsRegular() }

// poll waits for events on d, or for bell to ring, and returns those of d.
func (d descriptor) poll(events int16, bell *bell, patience time.Duration) (int16, error) {
	fds := [2]unix.PollFd{{Fd: int32(d.fd), Events: events}, {Fd: -1, Events: unix.POLLIN}}
	if bell != nil {
		fds[1].Fd = int32(bell.fd)
	}
	timeout := -1
	if patience != forever {
		timeout = int(patience.Milliseconds())
	}
	for {
		if _, err := unix.Poll(fds[:], timeout); !errors.Is(err, unix.EINTR) {
			return fds[0].Revents, err
		}
	}
}

// Write writes all of data.
func (d descriptor) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var n int
		switch n, err = unix.Write(d.fd, data[written:]); {
		case err == nil:
			written += n
		case mustRetry(err):
			_, err = d.poll(unix.POLLOUT, nil, forever)
		}
	}
	return written, d.pathError("write", err)
}

func mustRetry(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }

func (d descriptor) pathError(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: d.file.Name(), Err: err}
}

// A bell is a descriptor that becomes readable when a context ends.
type bell struct {
	descriptor
	ringer *os.File
	disarm func() bool
}

func newBell(ctx context.Context) (*bell, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	b := &bell{descriptor: descriptorOf(r), ringer: w}
	b.disarm = context.AfterFunc(ctx, b.ring)
	return b, nil
}

func (b *bell) ring() { _ = b.ringer.Close() }

func (b *bell) close() {
	b.disarm()
	b.ring()
	_ = b.file.Close()
}

type fileSource struct {
	from descriptor
	bell *bell
}

func newFileSource(ctx context.Context, d descriptor) (source, error) {
	bell, err := newBell(ctx)
	return &fileSource{d, bell}, err
}

func (s *fileSource) descriptor() descriptor { return s.from }
func (s *fileSource) close()                 { s.bell.close() }

func (s *fileSource) wait(ctx context.Context, patience time.Duration) error {
	if ctx.Err() != nil || s.from.isRegular() {
		return ctx.Err()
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
