package rules

import (
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/throttle/throttle/shaper"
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
