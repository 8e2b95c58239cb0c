//go:build !portable

package socket

import (
	"errors"
	"net/netip"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Conn is a socket in a Group. Do not close it during a Send to it.
//
// Its descriptor is kept out of Go's poller, which would hear of every
// datagram sent as well as of every one received. Calls on it are raw: none
// blocks, and an ordinary one would wake the scheduler's monitor thread.
type Conn struct {
	group   *Group
	fd      int
	local   netip.AddrPort
	dialed  bool
	receive Receiver
	askedAt atomic.Int64 // when the first datagram since the last answer was sent, or zero

	// These belong to the Group's lock.
	backedUp   bool // a read has found several datagrams since overflowed was set
	overflowed int64

	// These belong to the Writer.
	maxSegment int   // the largest datagram that may join a train
	standby    *Conn // sends for a listener whose buffer has filled up
}

// Listen adds a socket bound to addr. With no IP address, it listens on all.
func (g *Group) Listen(addr netip.AddrPort, receive Receiver) (*Conn, error) {
	bound, err := listen(addr)
	if err != nil {
		return nil, err
	}
	defer bound.Close()
	raw, err := bound.SyscallConn()
	if err != nil {
		return nil, err
	}
	c := &Conn{local: boundTo(bound), receive: receive}
	var dupErr error
	err = raw.Control(func(fd uintptr) { c.fd, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(err, os.NewSyscallError("dup", dupErr)); err != nil {
		return nil, err
	}
	g.listener, err = g.add(c, c.askForDestinations())
	return g.listener, err
}

// askForDestinations has a wildcard socket learn where each datagram was sent.
func (c *Conn) askForDestinations() error {
	if !c.local.Addr().IsUnspecified() {
		return nil
	}
	err := c.setOption(unix.IPPROTO_IP, unix.IP_PKTINFO, 1)
	if err == nil && c.local.Addr().Is6() {
		err = c.setOption(unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1)
	}
	return err
}

// Dial adds a socket connected to addr.
func (g *Group) Dial(addr netip.AddrPort, receive Receiver) (*Conn, error) {
	fd, err := openSocket(addr.Addr())
	if err != nil {
		return nil, err
	}
	c := &Conn{fd: fd, dialed: true, receive: receive}
	return g.add(c, c.connect(addr))
}

// openSocket opens a socket of the family of addr.
func openSocket(addr netip.Addr) (fd int, err error) {
	family := unix.AF_INET6
	if addr.Is4() {
		family = unix.AF_INET
	}
	fd, err = unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	return fd, os.NewSyscallError("socket", err)
}

// callWithAddress calls bind or connect.
func (c *Conn) callWithAddress(call uintptr, addr netip.AddrPort) error {
	var name sockaddr
	size := name.set(addr)
	if _, _, errno := unix.RawSyscall(call, uintptr(c.fd), uintptr(unsafe.Pointer(&name)), uintptr(size)); errno != 0 {
		return errno
	}
	return nil
}

func (c *Conn) connect(addr netip.AddrPort) error {
	if err := c.callWithAddress(unix.SYS_CONNECT, addr); err != nil {
		return os.NewSyscallError("connect", err)
	}
	var name sockaddr
	size := uint32(unsafe.Sizeof(name))
	if _, _, errno := unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(c.fd), uintptr(unsafe.Pointer(&name)), uintptr(unsafe.Pointer(&size))); errno != 0 {
		return os.NewSyscallError("getsockname", errno)
	}
	c.local = name.get()
	return nil
}

// tune asks for what makes a socket faster. It works without any of it.
func (c *Conn) tune(offload bool) {
	// With CAP_NET_ADMIN a listener gets its buffer whatever net.core.rmem_max is.
	if c.dialed || c.setOption(unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, receiveBuffer) != nil {
		_ = c.setOption(unix.SOL_SOCKET, unix.SO_RCVBUF, receiveBuffer)
	}
	// GRO (Linux 5.0) is the test for GSO (4.18), which older kernels ignore
	// without an error, sending a train as one datagram.
	if offload && c.setOption(unix.IPPROTO_UDP, unix.UDP_GRO, 1) == nil {
		c.maxSegment = maxTrainBytes
	}
}

func (c *Conn) setOption(level, option uintptr, value int32) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(c.fd), level, option, uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value), 0)
	if errno != 0 {
		return os.NewSyscallError("setsockopt", errno)
	}
	return nil
}

// overflows asks SO_MEMINFO, as SO_RXQ_OVFL would tell only with the next datagram.
// Of thousands of dialed sockets, it asks only about those that may have filled up.
func (c *Conn) overflows() int64 {
	if c.dialed && !c.backedUp {
		return c.overflowed
	}
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(c.fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0) // zero before Linux 4.12
	c.backedUp, c.overflowed = false, int64(info[unix.SK_MEMINFO_DROPS])
	return c.overflowed
}

// Close closes the socket. Its Receiver is not called afterwards.
func (c *Conn) Close() {
	c.closeStandby()
	g := c.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.conns[c.fd] != c {
		return
	}
	delete(g.conns, c.fd)
	g.pastOverflows += c.overflows()
	_, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(c.fd), 0, 0)
}
