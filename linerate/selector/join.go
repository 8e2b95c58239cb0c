package selector

import (
	"bytes"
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
	if bytes.IndexByte(part, ',') < 0 && bytes.IndexByte(part, '\\') < 0 {
		return append(key, part...)
	}
	for _, c := range part {
		if c == ',' || c == '\\' {
			key = append(key, '\\')
		}
		key = append(key, c)
	}
	return key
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
