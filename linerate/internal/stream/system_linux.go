package stream

import (
	"time"

	"golang.org/x/sys/unix"
)

// What a pipe takes without blocking, once it is writable and once it is empty: a page.
const writableRoom, emptyRoom = 4096, 4096

// poll is poll(2), with a Duration for its timeout.
func poll(fds []unix.PollFd, timeout time.Duration) error {
	var limit *unix.Timespec
	if timeout != Forever {
		limit = new(unix.NsecToTimespec(int64(timeout)))
	}
	_, err := unix.Ppoll(fds, limit, nil)
	return err
}

// tellsUnread includes Unix sockets, which Node.js and ksh use for pipes.
func (d *descriptor) tellsUnread() bool {
	if d.isSocket() {
		domain, _ := unix.GetsockoptInt(d.fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
		return domain == unix.AF_UNIX
	}
	return d.isPipe()
}

// unread is how many bytes the reader has yet to take. A socket adds its own
// overhead to them, but is right about zero.
func (d *descriptor) unread() int {
	request := uint(unix.TIOCINQ) // FIONREAD
	if d.isSocket() {
		request = unix.SIOCOUTQ
	}
	n, _ := unix.IoctlGetUint32(d.fd, request)
	return int(n)
}
