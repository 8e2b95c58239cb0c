package selector

import (
	"bytes"
	"errors"
	"net/netip"
	"strconv"
	"strings"
)

// A network is the picker of ip and prefix: the first address in the text, cut
// to so many bits. Its keys are spelt as package udp spells those of senders.
type network struct{ v4Bits, v6Bits int }

// oneHost is the network of ip. One host can use a whole IPv6 /64.
var oneHost = network{32, 64}

func parsePrefix(lengths string) (picker, error) {
	v4, v6, _ := strings.Cut(lengths, ",")
	n := network{prefixLength(v4), prefixLength(v6)}
	if n.v4Bits < 0 || n.v4Bits > 32 || n.v6Bits < 0 || n.v6Bits > 128 {
		return nil, errors.New("give an IPv4 length up to 32 and an IPv6 length up to 128, as in prefix:24,48")
	}
	return n, nil
}

// prefixLength is negative if text is no number.
func prefixLength(text string) int {
	bits, err := strconv.Atoi(strings.TrimPrefix(strings.TrimSpace(text), "/"))
	if err != nil {
		return -1
	}
	return bits
}

func (n network) pick(text []byte, buf *buffer) ([]byte, bool) {
	addr, ok := firstAddress(text)
	if !ok {
		return nil, false
	}
	bits := n.v6Bits
	if addr = addr.Unmap(); addr.Is4() {
		bits = n.v4Bits
	}
	if bits == addr.BitLen() {
		return buf.keep(addr.AppendTo(buf.empty())), true
	}
	return buf.keep(netip.PrefixFrom(addr, bits).Masked().AppendTo(buf.empty())), true
}

// firstAddress looks at each word that is made of letters, digits, dots and colons.
func firstAddress(text []byte) (netip.Addr, bool) {
	for i := 0; i < len(text); i++ {
		start, marks := i, 0
		for ; i < len(text); i++ {
			if c := text[i]; c == '.' || c == ':' {
				marks++
			} else if !isDigit(c) && !isLetter(c) {
				break
			}
		}
		if marks < len("::") || isVersion(text, start) {
			continue
		}
		if addr, ok := addressIn(text[start:i]); ok {
			return addr, true
		}
	}
	return netip.Addr{}, false
}

// isVersion reports whether a word follows a product's name, as in Chrome/120.0.0.0.
// A path or a protocol, as in /hosts/192.0.2.1 or udp/192.0.2.1, has no capital.
func isVersion(text []byte, start int) bool {
	if start == 0 || text[start-1] != '/' {
		return false
	}
	name := start - 1
	for name > 0 && isLetter(text[name-1]) {
		name--
	}
	return start-name > 2 && 'A' <= text[name] && text[name] <= 'Z' && text[name+1] >= 'a'
}

// addressIn finds an address in a word, which may also have a label before it
// (client:192.0.2.1), and a port or punctuation after it.
func addressIn(word []byte) (netip.Addr, bool) {
	word = bytes.TrimRight(word, ".")
	if bytes.Contains(word, []byte("::")) || bytes.Count(word, []byte(":")) >= 7 {
		if addr, ok := ipv6In(word); ok {
			return addr, true
		}
	}
	for part := range bytes.SplitSeq(word, []byte(":")) {
		if bytes.Count(part, []byte(".")) == 4 { // tcpdump and netstat put a dot before the port
			part = part[:bytes.LastIndexByte(part, '.')]
		}
		// A failed parse allocates, so times and names are ruled out first.
		if bytes.Count(part, []byte(".")) == 3 && isDigit(part[0]) {
			if addr, err := netip.ParseAddr(stringOf(part)); err == nil {
				return addr, true
			}
		}
	}
	return netip.Addr{}, false
}

func ipv6In(word []byte) (netip.Addr, bool) {
	// Without a digit it is more likely a name in C++ or Rust, such as Face::add.
	if !bytes.ContainsAny(word, "0123456789") {
		return netip.Addr{}, false
	}
	_, unlabelled, _ := bytes.Cut(word, []byte(":"))
	for _, text := range [...][]byte{word, unlabelled} {
		withoutPort := text[:max(0, bytes.LastIndexAny(text, ".:"))]
		for _, text := range [...][]byte{text, withoutPort} {
			if addr, err := netip.ParseAddr(stringOf(text)); err == nil {
				return addr, true
			}
		}
	}
	return netip.Addr{}, false
}
