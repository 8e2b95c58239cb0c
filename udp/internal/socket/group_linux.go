//go:build !portable

package socket

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Group is a set of sockets that are read together: one that listens, or any
// number of dialed ones.
//
// They are in an epoll instance of their own, and that is in Go's poller. So an
// idle Group holds no thread, and no call that it makes has to block.
type Group struct {
	// OnRefusal, unless nil, is called when a dialed socket hears that nothing
	// listens at its peer. Set it before the first Dial.
	OnRefusal func()

	offload  bool
	listener *Conn
	reader   *reader
	epoll    *os.File
	epollFD  int
	// Where datagrams are read to. Only the pages that they reach take up memory,
	// but on Go's heap all of it would count, and as much garbage be allowed.
	slots []byte

	promptAnswers atomic.Int64

	// Held while a socket is read, lest its number pass to another meanwhile.
	mu            sync.Mutex
	conns         map[int]*Conn
	pastOverflows int64 // of closed sockets
}

// NewGroup returns an empty Group. With offload, the kernel may pass its
// sockets' datagrams in trains (GRO and GSO).
func NewGroup(offload bool) (*Group, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil { // so that NewFile polls it
		unix.Close(fd)
		return nil, os.NewSyscallError("fcntl", err)
	}
	slots, err := unix.Mmap(-1, 0, readSlots*slotStride, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		unix.Close(fd)
		return nil, os.NewSyscallError("mmap", err)
	}
	g := &Group{offload: offload, epoll: os.NewFile(uintptr(fd), "epoll"), epollFD: fd, slots: slots, conns: map[int]*Conn{}}
	g.reader = newReader(g)
	return g, nil
}

// add takes in a new socket, or closes it if setting it up gave an error.
func (g *Group) add(c *Conn, err error) (*Conn, error) {
	c.group = g
	c.tune(g.offload)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		err = os.NewSyscallError("epoll_ctl", g.arm(unix.EPOLL_CTL_ADD, c.fd, c.dialed))
	}
	if err != nil {
		unix.Close(c.fd)
		return nil, err
	}
	g.conns[c.fd] = c
	return c, nil
}

// arm asks for a socket's events, and raises one if there is something to read.
//
// A listener is read in large batches, so it gives one event and must then be
// armed again: meanwhile, arrivals cost their senders no wake-up. A dialed socket
// mostly has a single reply, so it is spared that call and gives an event for each.
func (g *Group) arm(op, fd int, dialed bool) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(fd)}
	if dialed {
		event.Events = unix.EPOLLIN | unix.EPOLLET
	}
	return unix.EpollCtl(g.epollFD, op, fd, &event)
}

// maxEvents ends a round even if sockets go on raising events as fast as we collect them.
const maxEvents = 1 << 16

// ready returns the events of all the sockets that can be read, reusing events.
func (g *Group) ready(events []unix.EpollEvent) []unix.EpollEvent {
	for events = events[:0]; ; {
		events = slices.Grow(events, 64)
		free := events[len(events):cap(events)]
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(g.epollFD), uintptr(unsafe.Pointer(&free[0])), uintptr(len(free)), 0, 0, 0)
		if errno != 0 { // with no timeout, not even a signal causes one
			return events
		}
		if events = events[:len(events)+int(n)]; int(n) < len(free) || len(events) >= maxEvents {
			return events
		}
	}
}

// rearm has the sockets give events again, at once if they have more to read.
func (g *Group) rearm(fds []int) {
	for _, fd := range fds {
		_ = g.arm(unix.EPOLL_CTL_MOD, fd, g.listener == nil) // fails only if the socket has closed
	}
}

// Overflows returns how often the kernel found no room in a socket's buffer.
func (g *Group) Overflows() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	total := g.pastOverflows
	for _, c := range g.conns {
		total += c.overflows()
	}
	return total
}

// Close releases the Group, once Serve has returned and its sockets are closed.
func (g *Group) Close() {
	g.epoll.Close()
	_ = unix.Munmap(g.slots) // fails only if done before
}
