//go:build !portable

package socket

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const writeSlots = 64

// A Writer sends batches. The zero value is ready. Each socket must be written
// by only one Writer, and that by one goroutine at a time.
type Writer struct {
	// InOrder keeps the order across destinations too, which makes for shorter trains.
	InOrder bool

	planner
	headers  [writeSlots]header
	names    [writeSlots]sockaddr
	controls [writeSlots]control
	iovecs   [writeSlots][maxTrainLength]unix.Iovec
}

// Send sends every message, or sets its Err. Those to one destination stay in order.
func (w *Writer) Send(batch []Message) {
	w.plan(batch, w.InOrder)
	var deadline time.Time
	for done, attempts := 0, 0; done < len(w.trains); {
		t := w.trains[done]
		c := batch[t.first].Conn
		// A failure after the first train shows only as a short count. If it is
		// that train's own, it comes again when the train is first.
		sent, errno := w.sendRun(batch, w.trains[done:])
		if errno != 0 {
			c.group.noteError(errno)
		}
		switch {
		case errno == 0:
			done, attempts = done+sent, 0
		case errno == unix.EAGAIN && makeRoom(&batch[t.first], &deadline):
		case t.length > 1 && (errno == unix.EIO || errno == unix.EINVAL || errno == unix.EMSGSIZE):
			// The route has no checksum offload (EIO), or its MTU is below the
			// segment size, and trains cannot be fragmented.
			c.maxSegment = min(c.maxSegment, t.segment-1)
			if errno == unix.EIO {
				c.maxSegment = 0
			}
			w.split(batch, done)
		case attempts+1 < sendAttempts:
			attempts++
		default:
			for m, n := t.first, 0; n < t.length; m, n = w.next[m], n+1 {
				batch[m].Err = errno
			}
			done, attempts = done+1, 0
		}
	}
}

// sendRun offers the kernel the leading trains that leave through one socket.
func (w *Writer) sendRun(batch []Message, trains []train) (sent int, errno unix.Errno) {
	c := batch[trains[0].first].sender()
	if c.dialed {
		c.noteQuestion()
	}
	n := 0
	for ; n < min(len(trains), writeSlots) && batch[trains[n].first].sender() == c; n++ {
		w.load(n, batch, &trains[n])
	}
	return sendmmsg(c.fd, w.headers[:n])
}

// sendmmsg is a variable so that tests can cause the errors that loopback never has.
var sendmmsg = func(fd int, headers []header) (sent int, errno unix.Errno) {
	if h := &headers[0]; len(headers) == 1 && h.Controllen == 0 { // a lone datagram has a cheaper call
		_, _, errno = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(h.Iov.Base)), uintptr(h.Iov.Len), 0,
			uintptr(unsafe.Pointer(h.Name)), uintptr(h.Namelen))
		return 1, errno
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDMMSG, uintptr(fd), uintptr(unsafe.Pointer(&headers[0])), uintptr(len(headers)), 0, 0, 0)
	return int(n), errno
}

// load describes a train in a slot.
func (w *Writer) load(slot int, batch []Message, t *train) {
	iovecs := w.iovecs[slot][:0]
	for m, n := t.first, 0; n < t.length; m, n = w.next[m], n+1 {
		iovecs = appendIovec(iovecs, batch[m].Payload)
	}
	h := &w.headers[slot]
	*h = header{Msghdr: unix.Msghdr{Iov: &iovecs[0]}}
	h.SetIovlen(len(iovecs))
	if t.length > 1 {
		appendControl(h, &w.controls[slot], unix.IPPROTO_UDP, unix.UDP_SEGMENT, uint16(t.segment))
	}
	if m := &batch[t.first]; !m.Conn.dialed {
		h.Name, h.Namelen = (*byte)(unsafe.Pointer(&w.names[slot])), w.names[slot].set(m.Peer)
		if m.Local != m.Conn.local {
			appendSource(h, &w.controls[slot], m.Local.Addr())
		}
	}
}

// appendIovec extends the last iovec if it can: a train that came in one piece leaves in one.
func appendIovec(iovecs []unix.Iovec, payload []byte) []unix.Iovec {
	base := unsafe.SliceData(payload)
	if len(iovecs) > 0 {
		last := &iovecs[len(iovecs)-1]
		if uintptr(unsafe.Pointer(last.Base))+uintptr(last.Len) == uintptr(unsafe.Pointer(base)) {
			last.SetLen(int(last.Len) + len(payload))
			return iovecs
		}
	}
	iovec := unix.Iovec{Base: base}
	iovec.SetLen(len(payload))
	return append(iovecs, iovec)
}

// makeRoom deals with a full send buffer, and reports whether to try m again. Its
// first call for a batch sets the deadline.
func makeRoom(m *Message, deadline *time.Time) bool {
	if deadline.IsZero() {
		*deadline = time.Now().Add(SendTimeout)
	}
	left := time.Until(*deadline)
	switch {
	case left <= 0:
		return false
	case m.Conn.dialed:
		m.Conn.awaitRoom(left)
	case !m.sender().awaitRoom(standbyWait):
		m.Conn.renewStandby() // failing that, the listener is waited for again
	}
	return true
}

// awaitRoom reports whether half of the send buffer came free in time.
func (c *Conn) awaitRoom(timeout time.Duration) bool {
	limit := unix.NsecToTimespec(int64(timeout))
	ready, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(c.fd), Events: unix.POLLOUT}}, &limit, nil) // a signal only ends the wait
	return ready > 0
}
