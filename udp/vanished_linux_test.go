//go:build !portable

package udp

import (
	"fmt"
	"net/netip"
	"testing"
)

func TestVanishedClientsCostOthersNoReply(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	addLAN(t)
	ip(t, "address add 192.0.2.1/24 dev lan", "address add 2001:db8::1/64 dev lan nodad")
	for _, host := range []string{"", "0.0.0.0", "192.0.2.1"} {
		server := newPeer(t, anyPort)
		relay := start(t, Config{Listen: Addr{Host: host}, To: addrOf(server.addr())})
		at := netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), relay.Addr().Port())
		live := newPeer(t, anyPort)
		// Each holds about 200 KiB, so together they fill the largest buffer twice.
		for _, session := range vanish(t, 100, at, server) {
			for size := range 10 {
				server.send(session, string(make([]byte, 30000+size)))
			}
			exchange(live, at, server, "still here")
		}
		exchange(newPeer(t, anyPort), at, server, "new here")
		if host == "" {
			exchange(newPeer(t, "[::1]:0"), netip.AddrPortFrom(netip.MustParseAddr("2001:db8::1"), at.Port()), server, "by IPv6")
		}
		equal(t, "replies dropped", relay.Stats().Replies.Dropped.Units, 0)
		if _, err := Listen(t.Context(), Config{Listen: addrOf(at), To: addrOf(server.addr())}); err == nil {
			t.Error("another relay could take the port")
		}
	}
}

// vanish has n clients on the LAN open sessions and then leave. It returns the sessions.
func vanish(t *testing.T, n int, relay netip.AddrPort, server *peer) (sessions []netip.AddrPort) {
	var add, remove []string
	for i := range n {
		add = append(add, fmt.Sprintf("address add 192.0.2.%d/32 dev lo", 10+i))
		remove = append(remove, fmt.Sprintf("address delete 192.0.2.%d/32 dev lo", 10+i))
	}
	ip(t, add...)
	for i := range n {
		sessions = append(sessions, exchange(newPeer(t, fmt.Sprintf("192.0.2.%d:0", 10+i)), relay, server, "hello"))
	}
	ip(t, remove...)
	return sessions
}
