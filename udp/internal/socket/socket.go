// Package socket reads and writes datagrams in batches.
//
// A Group reads any number of sockets, and a Writer writes to them. On Linux
// they use epoll, recvmmsg, sendmmsg and segmentation offload, and allocate
// nothing per datagram. Elsewhere, and under the build tag "portable", they
// use package net.
package socket

import (
	"errors"
	"net"
	"net/netip"
	"runtime"
	"syscall"
	"time"
)

const (
	// maxRead holds any datagram, and any train of them that the kernel has joined.
	maxRead = 1 << 16

	// receiveBuffer is what each socket asks for. The kernel may grant less.
	receiveBuffer = 4 << 20

	// listenerSendBuffer is large because the replies to all clients share it.
	listenerSendBuffer = 4 << 20

	// SendTimeout is the longest that one batch waits for room in a socket.
	SendTimeout = 250 * time.Millisecond

	// sendAttempts is above one because a connected socket reports an ICMP
	// error about an earlier datagram by failing the next send.
	sendAttempts = 4

	// finalReadTime is the longest that Serve, told to stop, goes on reading what has arrived.
	finalReadTime = 50 * time.Millisecond
)

// A Receiver is handed each datagram of a socket. The payload is valid until
// the end of the batch. Only a listening socket gives addresses; IPv4 ones are
// never mapped to IPv6.
type Receiver func(payload []byte, peer, local netip.AddrPort)

// A Message is a datagram to send.
type Message struct {
	Conn        *Conn
	Payload     []byte
	Peer, Local netip.AddrPort // as a Receiver got them; ignored on a dialed socket
	Err         error          // set by Send
}

// LocalAddr returns the address that the socket is bound to.
func (c *Conn) LocalAddr() netip.AddrPort { return c.local }

// noteError passes on a refusal, which may fail a socket's next read or write.
func (g *Group) noteError(err error) {
	if g.OnRefusal != nil && errors.Is(err, syscall.ECONNREFUSED) {
		g.OnRefusal()
	}
}

// listen binds a socket. With no IP address it takes every address of both families.
func listen(addr netip.AddrPort) (*net.UDPConn, error) {
	network := "udp"
	if addr.Addr().Is4() {
		network = "udp4" // or 0.0.0.0 would take IPv6 too
	}
	conn, err := net.ListenUDP(network, net.UDPAddrFromAddrPort(addr))
	if err == nil && runtime.GOOS == "linux" {
		_ = conn.SetWriteBuffer(listenerSendBuffer) // the kernel grants what it can
	}
	return conn, err
}

func boundTo(conn *net.UDPConn) netip.AddrPort {
	return Unmap(conn.LocalAddr().(*net.UDPAddr).AddrPort())
}

// Unmap turns an IPv4-mapped IPv6 address into plain IPv4.
func Unmap(addr netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}
