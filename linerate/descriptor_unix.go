//go:build unix

package linerate

import (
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

// openDescriptor returns the zero descriptor unless stream is an open os.File.
func openDescriptor[S any](stream S) (d descriptor) {
	file, ok := any(stream).(*os.File)
	if !ok {
		return d
	}
	info, statErr := file.Stat()
	conn, err := file.SyscallConn()
	if statErr == nil && err == nil {
		// Unlike Fd, this leaves the blocking mode alone.
		_ = conn.Control(func(fd uintptr) {
			if own, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
				d = descriptor{file, conn, own, info.Mode().Type()}
			}
		})
	}
	return d
}

func (d descriptor) close() {
	if d.valid() {
		_ = unix.Close(d.fd)
	}
}

// checkOpen reports that the caller has closed the file.
func (d descriptor) checkOpen() error {
	if d.conn.Control(func(uintptr) {}) != nil {
		return fs.ErrClosed
	}
	return nil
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
	for err = d.checkOpen(); written < len(data) && err == nil; {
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
