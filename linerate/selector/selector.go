// Package selector picks keys out of log lines, and matches lines against
// regular expressions.
//
// It works on units: a line, a record of several lines, or a datagram's
// payload. A unit's leading byte-order mark and its ending (LF, CRLF or NUL)
// are never part of a key, and no expression sees them. Selectors and Regexps
// are safe for concurrent use.
package selector

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// A Selector picks a key out of a unit. It is spelt in one of these ways:
//
//	field:N      the Nth field of the first line, as awk counts
//	json:PATH    a value in a JSON object, such as kubernetes.pod or tags[0]
//	logfmt:NAME  the value of NAME=value or NAME="a value" in the first line
//	csv:NAME     a column of a [Table], by its name or its number
//	regex:RE     the first group of a [Regexp], or else all that it matches
//	host         the host of the first URL, in lower case and without its port
//	ip           the first IPv4 address, or the /64 of the first IPv6 address
//	prefix:24,48 its network, by the lengths for IPv4 and IPv6
//	pattern      the unit with # in place of each number and hexadecimal id
//	line         the whole unit
type Selector struct {
	spec   string
	picker picker
}

// A picker is handed units that are already trimmed. It returns a part of the
// text if it can, and otherwise builds the key in the buffer.
type picker interface {
	pick(text []byte, buf *buffer) (key []byte, ok bool)
}

// A buffer is reused from key to key, which halves the time of --key pattern.
// A nil buffer makes each key anew.
type buffer struct {
	bytes []byte
	parts *buffer // for the parts of a compound key
}

// empty returns a slice to append a key to, which is then given to keep.
func (b *buffer) empty() []byte {
	if b == nil {
		return nil
	}
	return b.bytes[:0]
}

func (b *buffer) keep(key []byte) []byte {
	if b != nil {
		b.bytes = key
	}
	return key
}

// plainPickers are the selectors that take no argument.
var plainPickers = map[string]picker{"host": urlHost{}, "ip": oneHost, "pattern": linePattern{}, "line": wholeUnit{}}

// Parse returns the Selector that spec spells. The separator is the text
// between the fields of field:N, where `\t` stands for a tab. If it is empty or
// one space, any run of spaces and tabs separates them.
func Parse(spec, separator string) (*Selector, error) {
	kind, arg, _ := strings.Cut(spec, ":")
	kind = strings.ToLower(strings.TrimSpace(kind))
	var p picker
	var err error
	switch kind {
	case "field":
		p, err = parseField(arg, separator)
	case "json":
		p, err = parseJSON(arg)
	case "logfmt":
		p, err = parseLogfmt(arg)
	case "csv":
		p, err = parseColumn(arg)
	case "regex":
		p, err = parseRegex(arg)
	case "prefix":
		p, err = parsePrefix(arg)
	default:
		p = plainPickers[kind]
		if p == nil {
			err = errors.New(suggest(spec))
		} else if arg != "" {
			err = fmt.Errorf("%s takes no argument; for a part of the line, use field:N or regex:RE", kind)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("bad selector %q: %w", spec, err)
	}
	return &Selector{spec, p}, nil
}

// suggest guesses what the user of awk, cut or jq meant.
func suggest(spec string) string {
	if n := strings.TrimLeft(spec, "$field= "); n != "" && strings.Trim(n, "0123456789") == "" {
		return "did you mean field:" + n + "?"
	}
	if path, ok := strings.CutPrefix(spec, "."); ok {
		return "did you mean json:" + path + "?"
	}
	return "use field:N, json:PATH, logfmt:NAME, csv:NAME, regex:RE, host, ip, prefix:24,48, pattern or line"
}

// Select returns the unit's key, or false if it has none. The key is a part of
// unit where it can be, and otherwise newly allocated.
func (s *Selector) Select(unit []byte) (key []byte, ok bool) {
	return s.picker.pick(trim(unit), nil)
}

// Func returns a Select that builds its keys in a buffer of its own. It is for
// one goroutine at a time, and each key is valid until the next call.
func (s *Selector) Func() func(unit []byte) (key []byte, ok bool) {
	buf := &buffer{parts: new(buffer)}
	return func(unit []byte) ([]byte, bool) { return s.picker.pick(trim(unit), buf) }
}

// SelectOnward is Select for values that may have spaces in them, as times do.
// The key is text[:n]. If it is a field that blanks end, text runs on to the
// end of the unit.
func (s *Selector) SelectOnward(unit []byte) (text []byte, n int, ok bool) {
	if field, ok := s.picker.(blankField); ok {
		text, n = field.find(trim(unit))
		return text, n, n > 0
	}
	text, ok = s.Select(unit)
	return text, len(text), ok
}

// UsesSeparator reports whether s is of the kind that a separator applies to.
func (s *Selector) UsesSeparator() bool {
	switch s.picker.(type) {
	case blankField, separatedField:
		return true
	}
	return false
}

// String returns the selector as it was spelt.
func (s *Selector) String() string { return s.spec }

type wholeUnit struct{}

func (wholeUnit) pick(text []byte, _ *buffer) ([]byte, bool) { return text, true }

const byteOrderMark = "\uFEFF"

func trim(unit []byte) []byte {
	if len(unit) >= len(byteOrderMark) && string(unit[:len(byteOrderMark)]) == byteOrderMark {
		unit = unit[len(byteOrderMark):]
	}
	return trimLast(trimLast(trimLast(unit, 0), '\n'), '\r')
}

func trimLast(text []byte, c byte) []byte {
	if n := len(text) - 1; n >= 0 && text[n] == c {
		return text[:n]
	}
	return text
}

// cutLine splits text after its first line, whose ending it drops.
func cutLine(text []byte) (line, rest []byte, more bool) {
	end := bytes.IndexByte(text, '\n')
	if end < 0 {
		return text, nil, false
	}
	return trimLast(text[:end], '\r'), text[end+1:], true
}

func isBlank(c byte) bool  { return c == ' ' || c == '\t' }
func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 }
