//go:build unix

package stream

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A descriptor is an open file, used through poll(2). Other processes may
// share it, so it is never made non-blocking, and may have been made so.
//
// Its number is a duplicate. The file's own would name another file if the
// caller closed it.
type descriptor struct {
	file *os.File
	conn syscall.RawConn
	fd   int
	kind fs.FileMode
}

// openDescriptor returns nil unless file is open.
func openDescriptor(file *os.File) (d *descriptor) {
	info, statErr := file.Stat()
	conn, err := file.SyscallConn()
	if statErr != nil || err != nil {
		return nil
	}
	// Unlike Fd, this leaves the blocking mode alone.
	_ = conn.Control(func(fd uintptr) {
		if own, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
			d = &descriptor{file, conn, own, info.Mode().Type()}
		}
	})
	return d
}

func (d *descriptor) close() { _ = unix.Close(d.fd) }

// checkOpen reports that the caller has closed the file.
func (d *descriptor) checkOpen() error {
	if d.conn.Control(func(uintptr) {}) != nil {
		return fs.ErrClosed
	}
	return nil
}

func (d *descriptor) isPipe() bool    { return d != nil && d.kind == fs.ModeNamedPipe }
func (d *descriptor) isSocket() bool  { return d != nil && d.kind == fs.ModeSocket }
func (d *descriptor) isRegular() bool { return d != nil && d.kind.IsRegular() }

// poll waits for events on d, or for wake, which may be nil. It returns the events of d.
func (d *descriptor) poll(events int16, wake *wakeup, timeout time.Duration) (int16, error) {
	fds := [2]unix.PollFd{{Fd: int32(d.fd), Events: events}, {Fd: -1, Events: unix.POLLIN}}
	if wake != nil {
		fds[1].Fd = int32(wake.fd)
	}
	for {
		if err := poll(fds[:], timeout); !errors.Is(err, unix.EINTR) {
			return fds[0].Revents, err
		}
	}
}

func (d *descriptor) pathError(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: d.file.Name(), Err: err}
}

func mustRetry(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }

// A wakeup is a descriptor that becomes readable, for good, when a context ends.
type wakeup struct {
	fd                int
	readEnd, writeEnd *os.File
	detach            func() bool
}

func newWakeup(ctx context.Context) (*wakeup, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	wake := &wakeup{fd: int(r.Fd()), readEnd: r, writeEnd: w}
	resizePipe(wake.fd, 1) // it carries no data, and a user's pipes share one budget
	wake.detach = context.AfterFunc(ctx, wake.fire)
	return wake, nil
}

func (w *wakeup) fire() { _ = w.writeEnd.Close() }

func (w *wakeup) close() {
	w.detach()
	w.fire()
	_ = w.readEnd.Close()
}
