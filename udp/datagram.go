package udp

import "net/netip"

// A Datagram is a UDP payload and its addresses. In a relay, one address is
// the client's and the other is the one that the client wrote to.
type Datagram struct {
	From, To netip.AddrPort
	Payload  []byte
}
