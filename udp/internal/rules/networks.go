package rules

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sort"

	"github.com/throttle/throttle/shaper"
)

// ExpandNetworks returns the same rules in the engine's terms: Networks have
// become entries of LimitsFor, and classOf gives a datagram's entry, for
// [shaper.Hooks.Class]. Without Networks, classOf is nil.
func (r *Rules) ExpandNetworks() (expanded Rules, classOf func(Datagram) string, err error) {
	expanded = *r
	switch {
	case len(r.Networks) == 0:
		return expanded, nil, nil
	case r.Key == nil || len(r.LimitsFor) > 0:
		return expanded, nil, errors.New("limits for networks need a key, and cannot be mixed with limits for named keys")
	}
	all, limitsFor, err := newNetworks(r.Networks)
	if err != nil {
		return expanded, nil, err
	}
	key := r.Key
	expanded.Networks = nil
	expanded.LimitsFor = limitsFor
	// One key can span networks, as a /64 does with a single address in it. Its
	// limits must not depend on who sends first, so the network joins the key.
	expanded.Key = func(scratch []byte, d Datagram) []byte {
		network := all.find(d.From.Addr())
		if network == "" {
			return key(scratch, d)
		}
		joined := append(scratch, key(scratch, d)...) // a copy, as the key may be part of the payload
		return append(append(joined, " in "...), network...)
	}
	return expanded, func(d Datagram) string { return all.find(d.From.Addr()) }, nil
}

// networks finds the longest prefix that holds an address. It is sorted by first
// address, and then from wide to narrow.
type networks []network

type network struct {
	prefix netip.Prefix
	name   string // its entry in shaper.Config.LimitsFor
	parent int    // the narrowest network that holds this one, or -1
}

// newNetworks also returns the limits by each network's name.
func newNetworks(limits map[netip.Prefix][]shaper.Limit) (networks, map[string][]shaper.Limit, error) {
	var all networks
	limitsFor := make(map[string][]shaper.Limit, len(limits))
	for _, prefix := range slices.SortedFunc(maps.Keys(limits), netip.Prefix.Compare) {
		if !prefix.IsValid() || prefix != prefix.Masked() || prefix.Addr().Is4In6() {
			return nil, nil, fmt.Errorf("%s is not a network: clear the bits after the prefix, and write IPv4 plainly", prefix)
		}
		name := prefix.String()
		all = append(all, network{prefix: prefix, name: name, parent: all.enclosing(len(all)-1, prefix.Addr())})
		limitsFor[name] = limits[prefix]
	}
	return all, limitsFor, nil
}

// find returns the name of the narrowest network that holds addr, or "".
func (n networks) find(addr netip.Addr) string {
	addr = addr.Unmap().WithZone("")
	// Networks either nest or are apart. So any that holds addr is the last one
	// that starts at or before it, or holds that one.
	after := sort.Search(len(n), func(i int) bool { return addr.Less(n[i].prefix.Addr()) })
	if i := n.enclosing(after-1, addr); i >= 0 {
		return n[i].name
	}
	return ""
}

// enclosing returns the first of network i and its parents that holds addr, or -1.
func (n networks) enclosing(i int, addr netip.Addr) int {
	for i >= 0 && !n[i].prefix.Contains(addr) {
		i = n[i].parent
	}
	return i
}
