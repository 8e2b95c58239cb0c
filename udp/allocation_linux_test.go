//go:build !portable

package udp

import (
	"net/netip"
	"testing"
)

func TestDatagramsCostNoAllocation(t *testing.T) {
	server, client := newPeer(t, anyPort), newPeer(t, anyPort)
	config := between(server)
	config.Listen.Host = "0.0.0.0"
	config.Requests = limited(t, "1000000/s", "1GB/s")
	config.Requests.Key = ByFlow
	config.Replies = config.Requests
	relay := netip.AddrPortFrom(client.addr().Addr(), start(t, config).Addr().Port())
	session := exchange(client, relay, server, "hello")

	payload := make([]byte, 1200)
	pass := func(from *peer, via netip.AddrPort, to *peer) {
		for range 10 {
			_, err := from.WriteToUDPAddrPort(payload, via)
			must(t, err)
		}
		for range 10 {
			_, err := to.Read(payload)
			must(t, err)
		}
	}
	// The average is rounded down, which forgives slices that grow to a batch's size.
	equal(t, "allocations for twenty datagrams", testing.AllocsPerRun(200, func() {
		pass(client, relay, server)
		pass(server, session, client)
	}), 0)
}
