package rules

import (
	"bytes"
	"net/netip"
	"sync/atomic"

	"github.com/throttle/throttle/shaper/driver"
)

// ExpandNetworks returns the same rules in the engine's terms, in which no key spans
// two networks. Under BySender, classOf is for [shaper.Hooks.Class]; otherwise it is nil.
func (r *Rules) ExpandNetworks() (expanded Rules, classOf func(Datagram) string, err error) {
	expanded, classOf = r.expand(new(atomic.Pointer[driver.Matcher]))
	return expanded, classOf, r.Check()
}

// expand keeps the matcher in blocks, where it can be replaced.
func (r *Rules) expand(blocks *atomic.Pointer[driver.Matcher]) (expanded Rules, classOf func(Datagram) string) {
	expanded = *r
	if key := r.Key; r.BySender {
		blocks.Store(new(driver.NewMatcher(r.LimitsFor)))
		expanded.Key = func(scratch []byte, d Datagram) []byte { return keyInBlock(key, blocks.Load(), scratch, d) }
		classOf = func(d Datagram) string { return sender(d).String() }
	}
	return expanded, classOf
}

func sender(d Datagram) netip.Addr { return d.From.Addr().Unmap().WithZone("") }

// keyInBlock adds the sender's block to a key that reaches beyond it, as a /64 does
// if one address in it is named. Its limits would otherwise depend on who sends first.
func keyInBlock(key Key, blocks *driver.Matcher, scratch []byte, d Datagram) []byte {
	block, ok := blocks.Block(sender(d))
	if !ok || block.Bits() == 0 {
		return key(scratch, d)
	}
	own := append(scratch, key(scratch, d)...) // a copy, as the key may be part of the payload
	d.From = netip.AddrPortFrom(flipBit(sender(d), block.Bits()-1), d.From.Port())
	if !bytes.Equal(own, key(own[len(own):], d)) { // the block next door has another key
		return own
	}
	return block.AppendTo(append(own, " in "...))
}

func flipBit(addr netip.Addr, bit int) netip.Addr {
	raw := addr.As16()
	bit += 128 - addr.BitLen()
	raw[bit/8] ^= 0x80 >> (bit % 8)
	return netip.AddrFrom16(raw).Unmap()
}
