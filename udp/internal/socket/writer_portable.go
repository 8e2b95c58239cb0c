//go:build !linux || portable

package socket

import (
	"net"
	"net/netip"
	"runtime"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// A Writer sends batches. The zero value is ready.
type Writer struct {
	// InOrder keeps the order across destinations too, as this path always does.
	InOrder bool
}

// Send sends every message in order, or sets its Err.
func (*Writer) Send(batch []Message) {
	for i := range batch {
		m := &batch[i]
		_ = m.Conn.udp.SetWriteDeadline(time.Now().Add(SendTimeout)) // a closed socket fails below too
		for range sendAttempts {
			if m.Err = send(m); m.Err == nil {
				break
			}
			m.Conn.group.noteError(m.Err)
		}
	}
}

func send(m *Message) (err error) {
	switch c := m.Conn; {
	case c.dialed:
		_, err = c.udp.Write(m.Payload)
	case m.Local == c.local,
		len(m.Payload) == 0 && runtime.GOOS != "linux": // there Go would add a byte to carry the control message
		_, err = c.udp.WriteToUDPAddrPort(m.Payload, m.Peer)
	default:
		if _, _, err = c.udp.WriteMsgUDPAddrPort(m.Payload, source(m.Local.Addr()), m.Peer); err != nil {
			// A broadcast address is no source, and not every system lets us name one.
			_, err = c.udp.WriteToUDPAddrPort(m.Payload, m.Peer)
		}
	}
	return err
}

// makeRoomToSend lifts the BSDs' limit on a datagram's size, which is that of
// the send buffer: 9,216 bytes at first.
func makeRoomToSend(conn *net.UDPConn) {
	if runtime.GOOS != "linux" {
		_ = conn.SetWriteBuffer(2 * maxRead) // failing that, large sends fail and are counted
	}
}

// askForDestinations has a wildcard socket learn where each datagram was sent.
// Where it cannot, the system chooses the source of replies.
func askForDestinations(conn *net.UDPConn) {
	if boundTo(conn).Addr().Is4() {
		_ = ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst, true)
	} else {
		_ = ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst, true)
	}
}

// destination returns where a datagram was sent, given its control messages.
func destination(control []byte, bound netip.AddrPort) netip.AddrPort {
	var v4 ipv4.ControlMessage
	var v6 ipv6.ControlMessage
	_, _ = v4.Parse(control), v6.Parse(control) // each leaves Dst empty if it finds none
	for _, ip := range []net.IP{v4.Dst, v6.Dst} {
		if addr, ok := netip.AddrFromSlice(ip); ok {
			return netip.AddrPortFrom(onInterface(addr.Unmap(), v6.IfIndex), bound.Port())
		}
	}
	return bound
}

// source returns the control message that has a datagram leave from addr.
func source(addr netip.Addr) []byte {
	if addr.Is4() {
		return (&ipv4.ControlMessage{Src: addr.AsSlice()}).Marshal()
	}
	return (&ipv6.ControlMessage{Src: addr.AsSlice(), IfIndex: int(scope(addr.Zone()))}).Marshal()
}
