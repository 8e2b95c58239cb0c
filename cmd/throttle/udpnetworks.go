package main

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/shaper"
)

// networkLimits reads the keys of --rate-for as addresses and CIDR blocks.
func networkLimits(limitsFor map[string][]shaper.Limit) (map[netip.Prefix][]shaper.Limit, error) {
	networks := make(map[netip.Prefix][]shaper.Limit, len(limitsFor))
	for _, text := range slices.Sorted(maps.Keys(limitsFor)) {
		network, err := parseNetwork(text)
		if err != nil {
			return nil, cli.Usagef("--rate-for: %w", err).Hint("with an address key, write an address or a CIDR block, as in --rate-for 10.0.0.0/8=500/s")
		}
		networks[network] = append(networks[network], limitsFor[text]...)
	}
	return networks, nil
}

// parseNetwork takes an address as a block of one, and IPv4 in IPv6's form as IPv4.
func parseNetwork(text string) (netip.Prefix, error) {
	const mappedBits = 96 // before the IPv4 address in ::ffff:192.0.2.1
	bare := strings.NewReplacer("[", "", "]", "").Replace(strings.TrimSpace(text))
	if addr, err := netip.ParseAddr(bare); err == nil {
		bare = fmt.Sprintf("%s/%d", bare, addr.BitLen())
	}
	network, err := netip.ParsePrefix(bare)
	switch {
	case err != nil:
		return network, fmt.Errorf("%q is not an address or a CIDR block", text)
	case network != network.Masked():
		return network, fmt.Errorf("%q could mean the block %s or the address %s", text, network.Masked(), network.Addr())
	case network.Addr().Is4In6():
		return netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-mappedBits), nil
	}
	return network, nil
}
