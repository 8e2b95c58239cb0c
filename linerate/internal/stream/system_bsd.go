//go:build unix && !linux

package stream

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// What a pipe takes without blocking, once it is writable (PIPE_BUF) and once it is empty.
const writableRoom, emptyRoom = 512, 16 << 10

// selectLimit is FD_SETSIZE: select(2) takes only descriptors below it.
const selectLimit = 1024

// poll is poll(2) on two descriptors. That of macOS does not report a named
// FIFO's last writer leaving, and refuses terminals, so select(2) stands in.
func poll(fds []unix.PollFd, timeout time.Duration) error {
	if runtime.GOOS == "darwin" && fds[0].Events&(unix.POLLIN|unix.POLLOUT) != 0 && max(fds[0].Fd, fds[1].Fd) < selectLimit {
		return pollBySelect(fds, timeout)
	}
	milliseconds := -1
	if timeout != Forever {
		milliseconds = int((timeout + time.Millisecond - 1) / time.Millisecond)
	}
	_, err := unix.Poll(fds, milliseconds)
	return err
}

func pollBySelect(fds []unix.PollFd, timeout time.Duration) error {
	sets := map[int16]*unix.FdSet{unix.POLLIN: {}, unix.POLLOUT: {}}
	for _, p := range fds {
		if p.Fd >= 0 {
			sets[p.Events].Set(int(p.Fd))
		}
	}
	var limit *unix.Timeval
	if timeout != Forever {
		limit = new(unix.NsecToTimeval(int64(timeout)))
	}
	_, err := unix.Select(int(max(fds[0].Fd, fds[1].Fd))+1, sets[unix.POLLIN], sets[unix.POLLOUT], nil, limit)
	if first := &fds[0]; err == nil && sets[first.Events].IsSet(int(first.Fd)) {
		first.Revents = first.Events
	}
	return err
}

func (d *descriptor) tellsUnread() bool { return runtime.GOOS == "darwin" && d.isPipe() }

// unread is how many bytes the reader has yet to take. macOS gives that as the
// size of either end of a pipe.
func (d *descriptor) unread() int {
	var stat unix.Stat_t
	_ = unix.Fstat(d.fd, &stat) // the size stays zero
	return int(stat.Size)
}
