//go:build !portable

package linerate

import (
	"fmt"
	"io"

	"golang.org/x/sys/unix"
)

// Pipe sizes. The widest is the default of fs.pipe-max-size, and is kept in
// reserve for output.unblock.
const (
	widePipe   = 512 << 10
	widestPipe = 1 << 20
)

// widen is only ever an improvement, so a refusal is no error.
func widen(d descriptor, size int) {
	if !d.isPipe() {
		return
	}
	if now, err := unix.FcntlInt(uintptr(d.fd), unix.F_GETPIPE_SZ, 0); err == nil && now < size {
		_, _ = unix.FcntlInt(uintptr(d.fd), unix.F_SETPIPE_SZ, size)
	}
}

// A lane moves bytes from a pipe or a file to a pipe without copying them.
//
// Whatever goes wrong in peek or move, they only do less: the plain read or
// write that follows meets the same trouble and reports it.
type lane struct {
	from, to descriptor
	mirror   [2]int // a pipe that tee(2) fills
}

func newLane(from, to descriptor) *lane {
	l := &lane{from: from, to: to}
	if !to.isPipe() || !from.isPipe() && !from.isRegular() || unix.Pipe2(l.mirror[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	_, _ = unix.FcntlInt(uintptr(l.mirror[1]), unix.F_SETPIPE_SZ, readSize)
	return l
}

func (l *lane) close() {
	if l != nil {
		_, _ = unix.Close(l.mirror[0]), unix.Close(l.mirror[1])
	}
}

// peek says how many bytes are ready, up to len(buf), and unless blind copies them there.
func (l *lane) peek(buf []byte, blind bool) (n int) {
	switch {
	case blind && l.from.isPipe():
		n, _ = unix.IoctlGetInt(l.from.fd, unix.TIOCINQ) // FIONREAD
	case l.from.isPipe():
		if teed, err := unix.Tee(l.from.fd, l.mirror[1], len(buf), unix.SPLICE_F_NONBLOCK); err == nil && teed > 0 {
			n, _ = unix.Read(l.mirror[0], buf)
		}
	default:
		offset, err := unix.Seek(l.from.fd, 0, io.SeekCurrent)
		var stat unix.Stat_t
		if err != nil {
			return 0
		} else if !blind {
			n, _ = unix.Pread(l.from.fd, buf, offset)
		} else if unix.Fstat(l.from.fd, &stat) == nil {
			n = int(min(stat.Size-offset, int64(len(buf))))
		}
	}
	return min(n, len(buf))
}

// move sends up to n peeked bytes to the output, and returns how many.
func (l *lane) move(n int64) (moved int64) {
	for moved < n && l.to.checkOpen() == nil {
		spliced, err := unix.Splice(l.from.fd, nil, l.to.fd, nil, int(n-moved), 0)
		if mustRetry(err) {
			// Either side may be non-blocking, but only the output can be unready.
			if ready, _ := l.from.poll(unix.POLLIN, nil, 0); ready != 0 {
				_, _ = l.to.poll(unix.POLLOUT, nil, forever)
				continue
			}
		}
		if spliced <= 0 {
			break
		}
		moved += int64(spliced) //nolint:unconvert // it is an int on 32-bit systems
	}
	return moved
}

// read fills buf with bytes that were peeked at.
func (l *lane) read(buf []byte) error {
	if _, err := io.ReadFull(l.from.file, buf); err != nil {
		return fmt.Errorf("%s shrank while it was being read: %w", l.from.file.Name(), err)
	}
	return nil
}
