package udp

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// ErrUnknownKey is what [ParseKey] returns for text that is not meant as an
// address key at all.
var ErrUnknownKey = errors.New("not an address key: ip, flow or prefix:V4BITS,V6BITS")

// ParseKey returns the key written as "ip", "flow" or "prefix:V4BITS,V6BITS".
func ParseKey(text string) (Key, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	switch text {
	case "ip":
		return ByIP, nil
	case "flow":
		return ByFlow, nil
	}
	kind, lengths, _ := strings.Cut(text, ":")
	if kind != "prefix" {
		return nil, ErrUnknownKey
	}
	v4, v6, _ := strings.Cut(lengths, ",")
	v4Bits, v4OK := parseLength(v4, 32)
	v6Bits, v6OK := parseLength(v6, 128)
	if !v4OK || !v6OK {
		return nil, fmt.Errorf("%q needs an IPv4 length up to 32 and an IPv6 length up to 128, as in prefix:24,48", text)
	}
	return ByPrefix(v4Bits, v6Bits), nil
}

func parseLength(text string, most int) (bits int, ok bool) {
	bits, err := strconv.Atoi(strings.TrimPrefix(strings.TrimSpace(text), "/"))
	return bits, err == nil && 0 <= bits && bits <= most
}

// ByIP is the sender's IPv4 address, or its IPv6 /64, since one host can use a
// whole /64.
func ByIP(scratch []byte, d Datagram) []byte { return appendPrefix(scratch, d.From.Addr(), 32, 64) }

// ByFlow is both addresses and both ports.
func ByFlow(scratch []byte, d Datagram) []byte {
	return d.To.AppendTo(append(d.From.AppendTo(scratch), " to "...))
}

// ByPrefix returns the key that is the sender's network. A length that is out
// of range keeps the whole address.
func ByPrefix(v4Bits, v6Bits int) Key {
	return func(scratch []byte, d Datagram) []byte {
		return appendPrefix(scratch, d.From.Addr(), v4Bits, v6Bits)
	}
}

// appendPrefix writes text, which drop notices can show as it is.
func appendPrefix(dst []byte, addr netip.Addr, v4Bits, v6Bits int) []byte {
	addr, bits := addr.Unmap(), v6Bits
	if addr.Is4() {
		bits = v4Bits
	}
	if bits < 0 || bits >= addr.BitLen() {
		return addr.AppendTo(dst)
	}
	return netip.PrefixFrom(addr, bits).Masked().AppendTo(dst)
}

// ByPayload returns the key that find picks out of the payload.
func ByPayload(find func(payload []byte) []byte) Key {
	return func(_ []byte, d Datagram) []byte { return find(d.Payload) }
}
