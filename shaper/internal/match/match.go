// Package match finds which of some names applies to a key. A name is an exact
// key. It may also be a CIDR block or an address, for keys that are addresses,
// or have a * at its start, its end or both.
package match

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// A Table holds a value for each name. It never changes, so goroutines may share it.
type Table[V any] struct {
	exact  map[string]V
	blocks map[netip.Prefix]V
	bits   []int // the lengths of the blocks, longest first

	wildcards map[wildcard]V
	shapes    []shape // of the wildcards, longest first
}

// A wildcard is a name with a *. Its text is the rest.
type wildcard struct {
	shape
	text string
}

// A shape says which part of a key to look up. There are few, however many names there are.
type shape struct {
	length              int
	anyBefore, anyAfter bool
}

// New returns a table of the names. Of two spellings of one block, the one that sorts last counts.
func New[V any](values map[string]V) *Table[V] {
	t := &Table[V]{exact: values, blocks: map[netip.Prefix]V{}, wildcards: map[wildcard]V{}}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text, anyBefore := strings.CutPrefix(name, "*")
		text, anyAfter := strings.CutSuffix(text, "*")
		if anyBefore || anyAfter {
			s := shape{len(text), anyBefore, anyAfter}
			t.wildcards[wildcard{s, text}] = values[name]
			t.shapes = appendNew(t.shapes, s)
		} else if block, ok := parseBlock(name); ok {
			t.blocks[block] = values[name]
			t.bits = appendNew(t.bits, block.Bits())
		}
	}
	slices.SortFunc(t.bits, func(a, b int) int { return b - a })
	slices.SortStableFunc(t.shapes, func(a, b shape) int { return b.length - a.length })
	return t
}

func appendNew[E comparable](list []E, e E) []E {
	if slices.Contains(list, e) {
		return list
	}
	return append(list, e)
}

// Len is the number of names.
func (t *Table[V]) Len() int { return len(t.exact) }

// Has reports whether name is one of the names.
func (t *Table[V]) Has(name string) bool {
	_, ok := t.exact[name]
	return ok
}

// Find returns the value of the name that equals key, or else of the narrowest
// block that holds it, or else of the longest wildcard that matches it.
func (t *Table[V]) Find(key string) (value V, ok bool) {
	if value, ok = t.exact[key]; ok {
		return value, true
	}
	if len(t.blocks) > 0 {
		if block, ok := t.Block(addressesOf(key)); ok {
			return t.blocks[block], true
		}
	}
	for _, s := range t.shapes {
		first, last := 0, len(key)-s.length // where the text may start
		if !s.anyAfter {
			first = max(last, 0)
		}
		if !s.anyBefore {
			last = min(last, 0)
		}
		for i := first; i <= last; i++ {
			if value, ok = t.wildcards[wildcard{s, key[i : i+s.length]}]; ok {
				return value, true
			}
		}
	}
	return value, false
}

// Block returns the narrowest block that holds all of some addresses.
func (t *Table[V]) Block(addresses netip.Prefix) (netip.Prefix, bool) {
	for _, bits := range t.bits {
		if bits > addresses.Bits() {
			continue
		}
		block, _ := addresses.Addr().Prefix(bits) // bits is in range
		if _, ok := t.blocks[block]; ok {
			return block, true
		}
	}
	return netip.Prefix{}, false
}

// addressesOf reads a key that is an address, perhaps with a port, or a block.
// For any other it returns the zero Prefix, which no block holds.
func addressesOf(key string) netip.Prefix {
	block, ok := parseBlock(key)
	if !ok {
		withPort, _ := netip.ParseAddrPort(key)
		return Single(withPort.Addr())
	}
	return block
}

func parseBlock(text string) (netip.Prefix, bool) {
	if !strings.Contains(text, "/") {
		addr, err := netip.ParseAddr(text)
		return Single(addr), err == nil
	}
	block, err := netip.ParsePrefix(text)
	const mappedBits = 96 // come before the IPv4 address in ::ffff:192.0.2.0/120
	if block.Addr().Is4In6() && block.Bits() >= mappedBits {
		block = netip.PrefixFrom(block.Addr().Unmap(), block.Bits()-mappedBits)
	}
	return block.Masked(), err == nil
}

// Single is the block of one address.
func Single(addr netip.Addr) netip.Prefix {
	addr = addr.Unmap()
	return netip.PrefixFrom(addr, addr.BitLen())
}
