package rules

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

func TestLongestPrefixIsThatOfASearchThroughAll(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	randomAddr := func() netip.Addr {
		high, low := byte(random.IntN(4)), byte(random.IntN(256))
		if random.IntN(2) == 0 {
			return netip.AddrFrom16([16]byte{14: high, 15: low})
		}
		return netip.AddrFrom4([4]byte{2: high, 3: low})
	}
	for round := range 100 {
		limits := map[netip.Prefix][]shaper.Limit{}
		for range round {
			addr := randomAddr()
			limits[netip.PrefixFrom(addr, addr.BitLen()-random.IntN(10)).Masked()] = nil
		}
		all, _, err := newNetworks(limits)
		if err != nil {
			t.Fatal(err)
		}
		for range 100 {
			addr, want, longest := randomAddr(), "", -1
			for prefix := range limits {
				if prefix.Contains(addr) && prefix.Bits() > longest {
					want, longest = prefix.String(), prefix.Bits()
				}
			}
			if got := all.find(addr); got != want {
				t.Fatalf("%s is in %q, want %q", addr, got, want)
			}
		}
	}
}

func TestEachSenderGetsTheLimitOfItsNarrowestNetwork(t *testing.T) {
	perDay := func(n int64) []shaper.Limit { return []shaper.Limit{{Count: n, Period: 24 * time.Hour}} }
	r := Rules{
		Config: shaper.Config{Limits: perDay(1)},
		Key:    func(_ []byte, d Datagram) []byte { return d.Payload[:1] }, // one key for all
		Networks: map[netip.Prefix][]shaper.Limit{
			netip.MustParsePrefix("10.0.0.0/8"):    perDay(2),
			netip.MustParsePrefix("10.1.0.0/16"):   perDay(3),
			netip.MustParsePrefix("10.1.0.7/32"):   nil,
			netip.MustParsePrefix("2001:db8::/32"): perDay(4),
		},
	}
	want := map[string]int{"192.0.2.1": 1, "10.2.0.1": 2, "10.1.0.1": 3, "10.1.0.7": 10, "2001:db8::1": 4}
	got := map[string]int{}
	hooks := shaper.Hooks[Datagram]{Forward: func(d Datagram) { got[d.From.Addr().String()]++ }}
	driver, err := NewDriver(r, func(d Datagram) (Datagram, int) { return d, 0 }, hooks, driver.Options[Datagram]{})
	if err != nil {
		t.Fatal(err)
	}
	const text = "a payload that is longer than any network's name"
	payload := []byte(text)
	for range 10 {
		for sender := range want {
			driver.Handle(Datagram{From: netip.AddrPortFrom(netip.MustParseAddr(sender), 1), Payload: payload})
		}
	}
	if !maps.Equal(got, want) || string(payload) != text {
		t.Errorf("forwarded %v, and the payload is %q", got, payload)
	}
}
