package udp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"
)

// A fakeResolver gives the answer that it was last told to.
type fakeResolver struct {
	mu    sync.Mutex
	ips   []netip.Addr
	hang  bool
	asked int
}

func (r *fakeResolver) LookupNetIP(ctx context.Context, _, _ string) ([]netip.Addr, error) {
	r.mu.Lock()
	ips, hang := r.ips, r.hang
	r.asked++
	r.mu.Unlock()
	if hang {
		<-ctx.Done()
	}
	if ips == nil {
		return nil, errors.New("no such host")
	}
	return ips, nil
}

// answer sets the answer, and returns a func that counts the look-ups begun since.
func (r *fakeResolver) answer(hang bool, ips ...netip.Addr) (lookUps func() int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ips, r.hang, r.asked = ips, hang, 0
	return func() int {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.asked
	}
}

func TestUpstreamNameIsFollowed(t *testing.T) {
	client, old := newPeer(t, anyPort), newPeer(t, anyPort)
	moved := newPeer(t, fmt.Sprintf("[::1]:%d", old.addr().Port()))
	oldIP, newIP := old.addr().Addr(), moved.addr().Addr()
	resolver, notices := new(fakeResolver), make(chan error, 10)
	resolver.answer(false, newIP, oldIP) // IPv4 is preferred
	config := between(old)
	config.To.Host, config.Resolver, config.ResolveEvery = "server.test", resolver, time.Millisecond
	config.Notice = func(err error) { notices <- err }
	relay := start(t, config)
	change := func(ips ...netip.Addr) {
		lookUps := resolver.answer(false, ips...)
		await(t, relay, func(Stats) bool { return lookUps() > 3 })
	}
	exchange(client, relay.Addr(), old, "at first")

	change()
	exchange(client, relay.Addr(), old, "the last good answer stands")
	change(newIP)
	session := exchange(client, relay.Addr(), moved, "the session follows the name")
	change(oldIP, newIP)
	equal(t, "session", exchange(client, relay.Addr(), moved, "and stays while the name has its address"), session)

	lookUps := resolver.answer(true)
	await(t, relay, func(Stats) bool { return lookUps() > 0 })
	exchange(newPeer(t, anyPort), relay.Addr(), moved, "a look-up that hangs holds up nobody")

	equal(t, "notices", len(notices), 2)
	equal(t, "notice", (<-notices).Error(), fmt.Sprintf(`still sending to %s: cannot resolve "server.test": no such host`, old.addr()))
	equal(t, "notice", (<-notices).Error(), fmt.Sprintf("%s has moved from %s to %s", config.To, old.addr(), moved.addr()))
}

func TestRelayPointedAtItselfIsRefused(t *testing.T) {
	newPeer(t, "[::1]:0")
	resolver := new(fakeResolver)
	resolver.answer(false, netip.MustParseAddr("127.0.0.1"))
	for _, c := range []struct {
		listen, to string
		loops      bool
	}{
		{"127.0.0.1", "127.0.0.1", true}, {"127.0.0.1", "::ffff:127.0.0.1", true}, {"127.0.0.1", "0.0.0.0", true},
		{"127.0.0.1", "self.test", true}, {"0.0.0.0", "127.0.0.1", true}, {"", "127.0.0.1", true}, {"", "::1", true}, {"", "", true},
		{"127.0.0.1", "127.0.0.2", false}, {"127.0.0.1", "::1", false}, {"0.0.0.0", "::1", false},
	} {
		listener := netip.AddrPortFrom(netip.MustParseAddr(cmp.Or(c.listen, "::")), 53)
		err := (&upstream{name: Addr{c.to, 53}, resolver: resolver, listener: listener}).resolve(t.Context()) // sends nothing
		if errors.Is(err, ErrLoop) != c.loops || !c.loops && err != nil {
			t.Errorf("from %q to %q: %v", c.listen, c.to, err)
		}
	}
	self := addrOf(vacantAddr(t))
	if _, err := Listen(t.Context(), Config{Listen: self, To: self}); !errors.Is(err, ErrLoop) {
		t.Errorf("Listen returned %v", err)
	}
}

func TestWildcardListenerHearsOurAddressesAndNoOthers(t *testing.T) {
	wildcard := netip.MustParseAddrPort("[::]:53")
	ours, err := net.InterfaceAddrs()
	must(t, err)
	for _, addr := range ours {
		ip := netip.MustParsePrefix(addr.String()).Addr()
		equal(t, "hears "+ip.String(), hears(wildcard, netip.AddrPortFrom(ip, 53)), true)
	}
	equal(t, "hears another host", hears(wildcard, netip.MustParseAddrPort("203.0.113.77:53")), false)
}

func TestListenNamesTheCause(t *testing.T) {
	taken := newPeer(t, anyPort)
	for want, change := range map[string]func(*Config){
		"cannot listen on " + taken.addr().String(): func(c *Config) { c.Listen = addrOf(taken.addr()) },
		`cannot resolve "server.test"`:              func(c *Config) { c.To.Host = "server.test" },
		`cannot resolve "relay.test"`:               func(c *Config) { c.Listen.Host = "relay.test" },
		"multicast":                                 func(c *Config) { c.Listen.Host = "ff01::1" },
		"a port other than 0":                       func(c *Config) { c.To.Port = 0 },
		"negative":                                  func(c *Config) { c.Idle = -1 },
		"cannot block":                              func(c *Config) { c.Requests.Block = true },
		"replies: the overhead":                     func(c *Config) { c.Replies.Overhead = -1 },
	} {
		config := between(taken)
		config.Resolver = new(fakeResolver)
		change(&config)
		if _, err := Listen(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestParseAddr(t *testing.T) {
	for text, want := range map[string]Addr{
		"5353": {"127.0.0.1", 5353}, " 0 ": {"127.0.0.1", 0}, ":5353": {"", 5353}, "[::1]:53": {"::1", 53},
		"udp://dns.test:53": {"dns.test", 53}, "dns.test:domain": {"dns.test", 53}, "[fe80::1%lo]:53": {"fe80::1%lo", 53},
	} {
		got, err := ParseAddr(text)
		must(t, err)
		equal(t, text, got, want)
	}
	for _, text := range []string{"", "127.0.0.1", "dns.test", "dns.test:", "::1:53", "65536", "-1", ":no-such-service"} {
		if got, err := ParseAddr(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
