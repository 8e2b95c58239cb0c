package selector

import (
	"encoding/binary"
	"strings"
)

// Join returns a Selector whose key is made of the keys of one or more parts,
// as [AppendPart] joins them. A part that a unit lacks is empty, and the key is
// missing only if all its parts are. A single part is returned as it is.
func Join(parts ...*Selector) *Selector {
	if len(parts) == 1 {
		return parts[0]
	}
	var all compound
	var specs []string
	for _, part := range parts {
		all = append(all, part.parts()...)
		specs = append(specs, part.spec)
	}
	return &Selector{strings.Join(specs, " and "), all}
}

// AppendPart adds to a compound key its part number i, counted from 0. Commas
// separate the parts. A comma or a backslash inside a part gets a backslash
// before it, so that different parts never make the same key.
func AppendPart(key []byte, i int, part []byte) []byte {
	if i > 0 {
		key = append(key, ',')
	}
	copied := 0
	for j := skipUnescaped(part); j < len(part); j++ {
		if c := part[j]; c == ',' || c == '\\' {
			key = append(append(key, part[copied:j]...), '\\')
			copied = j
		}
	}
	return append(key, part[copied:]...)
}

// skipUnescaped passes over bytes that need no backslash, eight at a time. It may stop early.
func skipUnescaped(part []byte) (i int) {
	for ; i+8 <= len(part); i += 8 {
		word := binary.LittleEndian.Uint64(part[i:])
		commas, backslashes := word^ones*',', word^ones*'\\' // zero where one stands
		if ((commas-ones)&^commas|(backslashes-ones)&^backslashes)&tops != 0 {
			break
		}
	}
	return i
}

// A compound is the picker of a key of several parts. None is itself a compound.
type compound []*Selector

func (s *Selector) parts() compound {
	if parts, ok := s.picker.(compound); ok {
		return parts
	}
	return compound{s}
}

func (c compound) pick(text []byte, buf *buffer) (key []byte, ok bool) {
	var partBuf *buffer
	if buf != nil {
		partBuf = buf.parts
	}
	key = buf.empty()
	for i, s := range c {
		part, found := s.picker.pick(text, partBuf)
		key = AppendPart(key, i, part)
		ok = ok || found
	}
	return buf.keep(key), ok
}
