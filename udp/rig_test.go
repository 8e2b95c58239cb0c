package udp

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp/internal/socket"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testTimeout is how long a test waits for what must happen. It matters only to a failing test.
const testTimeout = 20 * time.Second

// A peer is a client or a server on loopback.
type peer struct {
	*net.UDPConn
	t      *testing.T
	buffer []byte
}

// newPeer skips the test on a machine that lacks the address.
func newPeer(t *testing.T, addr string) *peer {
	t.Helper()
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(addr)))
	if err != nil && addr != anyPort {
		t.Skipf("this machine cannot use %s: %v", addr, err)
	}
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetReadBuffer(1<<20))
	must(t, conn.SetWriteBuffer(1<<17))
	return &peer{conn, t, make([]byte, 1<<16)}
}

const anyPort = "127.0.0.1:0"

// vacantAddr returns an address at which nothing listens, and that no other test
// will be given: its port stays taken on 127.0.0.1, and so on all addresses together.
func vacantAddr(t *testing.T) netip.AddrPort {
	newPeer(t, "127.0.0.99:0").Close() // skips where loopback has one address
	return netip.AddrPortFrom(netip.MustParseAddr("127.0.0.99"), newPeer(t, anyPort).addr().Port())
}

func (p *peer) addr() netip.AddrPort { return socket.Unmap(p.LocalAddr().(*net.UDPAddr).AddrPort()) }

func (p *peer) send(to netip.AddrPort, payload string) {
	p.t.Helper()
	_, err := p.WriteToUDPAddrPort([]byte(payload), to)
	must(p.t, err)
}

func (p *peer) receive() (payload string, from netip.AddrPort) {
	p.t.Helper()
	must(p.t, p.SetReadDeadline(time.Now().Add(testTimeout)))
	n, from, err := p.ReadFromUDPAddrPort(p.buffer)
	must(p.t, err)
	return string(p.buffer[:n]), socket.Unmap(from)
}

// expect fails unless the next datagram is want, and returns its source.
func (p *peer) expect(want string) netip.AddrPort {
	p.t.Helper()
	got, from := p.receive()
	if got != want {
		p.t.Fatalf("got %d bytes, %.40q; want %d bytes, %.40q", len(got), got, len(want), want)
	}
	return from
}

// exchange sends a payload through a relay and back, and returns the session's address.
func exchange(client *peer, relay netip.AddrPort, server *peer, payload string) netip.AddrPort {
	client.t.Helper()
	client.send(relay, payload)
	session := server.expect(payload)
	server.send(session, payload)
	if from := client.expect(payload); from != relay {
		client.t.Fatalf("wrote to %s, and the reply came from %s", relay, from)
	}
	return session
}

func addrOf(addr netip.AddrPort) Addr { return Addr{addr.Addr().String(), addr.Port()} }

// between is the configuration of a relay from a free loopback port to server.
func between(server *peer) Config {
	return Config{Listen: Addr{Host: "127.0.0.1"}, To: addrOf(server.addr())}
}

func listen(t *testing.T, config Config) *Relay {
	t.Helper()
	relay, err := Listen(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { relay.Close() })
	return relay
}

func serve(t *testing.T, relay *Relay) *Relay {
	done := make(chan error, 1)
	go func() { done <- relay.Serve(t.Context()) }()
	t.Cleanup(func() { must(t, <-done) })
	return relay
}

func start(t *testing.T, config Config) *Relay {
	t.Helper()
	return serve(t, listen(t, config))
}

// finish has a relay that is not serving take in what has been sent to it, and closes it.
func finish(t *testing.T, relay *Relay, sent int64) Stats {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- relay.Serve(ctx) }()
	await(t, relay, func(s Stats) bool { return s.Requests.Received.Units == sent })
	cancel()
	must(t, <-done)
	must(t, relay.Close())
	return relay.Stats()
}

// await returns the first Stats that satisfy done, and checks that they all add up.
func await(t *testing.T, relay *Relay, done func(Stats) bool) Stats {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); ; time.Sleep(time.Millisecond) {
		stats := relay.Stats()
		for _, way := range []Traffic{stats.Requests, stats.Replies} {
			var byReason int64
			for _, n := range way.DroppedBy {
				byReason += n
			}
			if way.Received.Units != way.Forwarded.Units+byReason+way.Queued.Units {
				t.Fatalf("the counts do not add up: %+v", way)
			}
		}
		if done(stats) {
			return stats
		}
		if time.Now().After(deadline) {
			t.Fatalf("still waiting, at %+v", stats)
		}
	}
}

func limited(t *testing.T, limits ...string) (r Rules) {
	t.Helper()
	for _, text := range limits {
		limit, err := shaper.ParseLimit(text)
		must(t, err)
		r.Limits = append(r.Limits, limit)
	}
	return r
}

// pattern returns size bytes that differ from those of other seeds, and from themselves shifted.
func pattern(seed, size int) string {
	var b bytes.Buffer
	for i := range size {
		b.WriteByte(byte(seed + i + i/251))
	}
	return b.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
