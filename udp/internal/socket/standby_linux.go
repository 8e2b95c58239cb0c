//go:build !portable

package socket

import (
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A reply to a client that has vanished from the local network waits for seconds
// while Linux seeks the client's hardware address, and all that time it takes up
// the sender's buffer. A few such clients fill the listener's, which all replies
// share. Replies then move to a standby: a new socket with the listener's address
// and an empty buffer. When that fills up too, it is closed and another is made.

// standbyWait is how long a full buffer gets to drain before it is given up. It
// is enough for half of a default buffer at 1 Gbit/s.
const standbyWait = 2 * time.Millisecond

// sender returns the socket that m leaves through.
func (m *Message) sender() *Conn {
	// A standby is connected, so the kernel would not choose a source address for it.
	if standby := m.Conn.standby; standby != nil && !m.Local.Addr().IsUnspecified() {
		return standby
	}
	return m.Conn
}

// renewStandby gives the listener c a new standby, or none if that fails.
func (c *Conn) renewStandby() {
	c.closeStandby()
	fd, err := openSocket(c.local.Addr())
	if err != nil {
		return
	}
	// It is read like the listener, as it may get a datagram before it is connected.
	standby := &Conn{fd: fd, local: c.local, receive: c.receive}
	c.standby, _ = c.group.add(standby, standby.bindBeside(c))
}

func (c *Conn) closeStandby() {
	if c.standby != nil {
		c.standby.Close() // what it has sent stays on its way
		c.standby = nil
	}
}

// bindBeside binds c to the listener's address. It then connects c to that same
// address, from which no client can send, so that all go on reaching the listener.
func (c *Conn) bindBeside(listener *Conn) error {
	for _, sharer := range []*Conn{listener, c} {
		if err := sharer.setOption(unix.SOL_SOCKET, unix.SO_REUSEPORT, 1); err != nil {
			return err
		}
		defer sharer.setOption(unix.SOL_SOCKET, unix.SO_REUSEPORT, 0) //nolint:errcheck // it could be set
	}
	_ = c.setOption(unix.SOL_SOCKET, unix.SO_SNDBUF, listenerSendBuffer) // the kernel grants what it can
	_ = c.setOption(unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)              // fails for IPv4, which needs none
	if err := c.askForDestinations(); err != nil {
		return err
	}
	if err := c.callWithAddress(unix.SYS_BIND, c.local); err != nil {
		return os.NewSyscallError("bind", err)
	}
	self := c.local
	if self.Addr().IsUnspecified() {
		self = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), self.Port())
	}
	return os.NewSyscallError("connect", c.callWithAddress(unix.SYS_CONNECT, self))
}
