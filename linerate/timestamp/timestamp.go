// Package timestamp reads the times of log lines, exactly and without allocating.
//
// These spellings need no format. Letter case does not matter, and the seconds
// may have a fraction after a point or a comma.
//
//	2026-03-14T09:00:01Z        RFC 3339; the zone is optional
//	2026-03-14 09:00:01,250     the same with a space
//	2026/03/14 09:00:01         nginx's error log and Go's log package
//	14/Mar/2026:09:00:01 +0100  Common Log
//	Mar 14 09:00:01             syslog
//	1773478801.25               Unix s, ms, µs or ns, told apart by size; only through a selector
//
// A time with no numeric zone is read as UTC, so a log gives the same result
// on every machine.
package timestamp

import (
	"bytes"

	"github.com/throttle/throttle/linerate/selector"
)

// A Parser reads the times of one log. It remembers the last, to fill in the
// year or the date where lines leave them out, and so is not safe for
// concurrent use.
type Parser struct {
	where    *selector.Selector
	custom   format
	calendar calendar
}

// standardFormats are listed by how many numbers and words stand before their first colon.
var standardFormats = [...][]format{
	3: {"%d/%b/%Y:%H:%M:%S%z", "%b %d %H:%M:%S"},
	4: {"%Y-%m-%d %H:%M:%S%z", "%Y/%m/%d %H:%M:%S%z"},
	5: {"%Y-%m-%dT%H:%M:%S%z"},
}

// NewParser returns a Parser for the time that starts in the part of a line
// that where selects or, if where is nil, for the first time in the line.
//
// The layout is empty for the standard spellings. Otherwise it is a strftime
// format, such as "%d.%m.%Y %H:%M:%S", or a layout of package time, such as
// "02.01.2006 15:04:05".
func NewParser(where *selector.Selector, layout string) (*Parser, error) {
	p := &Parser{where: where}
	if layout != "" {
		var err error
		if p.custom, err = parseFormat(layout); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Time returns the time of a line or record in Unix nanoseconds, or false if it
// has none in the years 1970 to 2261.
func (p *Parser) Time(unit []byte) (unixNanos int64, ok bool) {
	text, n := unit, len(unit)
	if p.where != nil {
		if text, n, ok = p.where.SelectOnward(unit); !ok {
			return 0, false
		}
	}
	if p.custom != "" {
		return p.findCustom(text, n)
	}
	if p.where != nil {
		number := bytes.TrimFunc(text[:n], isWrapping)
		if unixNanos, rest, ok := cutUnix(number); ok && len(rest) == 0 {
			return unixNanos, true
		}
	}
	return p.findStandard(text, n)
}

// findCustom returns the first time that starts in text[:n].
func (p *Parser) findCustom(text []byte, n int) (unixNanos int64, ok bool) {
	for i := range n {
		var r reading
		if !continuesRun(text, i) && r.read(p.custom, text[i:]) {
			return p.calendar.resolve(&r)
		}
	}
	return 0, false
}

// findStandard does too, but works back from colons, which are quick to find.
func (p *Parser) findStandard(text []byte, n int) (unixNanos int64, ok bool) {
	for from := 0; from < n; {
		colon := from + bytes.IndexByte(text[from:], ':')
		if colon < from {
			break
		}
		if colon > 0 && isDigit(text[colon-1]) {
			for i, runs := colon-1, 0; i >= from && runs < len(standardFormats)-1; i-- {
				if !isDigit(text[i]) && !isLetter(text[i]) || continuesRun(text, i) {
					continue
				}
				runs++
				for _, f := range standardFormats[runs] {
					var r reading
					if i < n && r.read(f, text[i:]) {
						return p.calendar.resolve(&r)
					}
				}
			}
		}
		from = colon + 1
	}
	return 0, false
}

// continuesRun reports whether text[i] is in the middle of a number or a word.
func continuesRun(text []byte, i int) bool {
	return i > 0 && (isDigit(text[i-1]) && isDigit(text[i]) || isLetter(text[i-1]) && isLetter(text[i]))
}

func isWrapping(r rune) bool {
	switch r {
	case ' ', '\t', '"', '[', ']', ',', ':':
		return true
	}
	return false
}

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 }

func lower(c byte) byte {
	if isLetter(c) {
		return c | 0x20
	}
	return c
}
