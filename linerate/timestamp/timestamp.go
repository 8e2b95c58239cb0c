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

var standardFormats = []format{
	"%Y-%m-%dT%H:%M:%S%z",
	"%Y-%m-%d %H:%M:%S%z",
	"%Y/%m/%d %H:%M:%S%z",
	"%d/%b/%Y:%H:%M:%S%z",
	"%b %d %H:%M:%S",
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
		return p.search(text, 0, n, p.custom)
	}
	if p.where != nil {
		number := bytes.TrimFunc(text[:n], isWrapping)
		if unixNanos, rest, ok := cutUnix(number); ok && len(rest) == 0 {
			return unixNanos, true
		}
	}
	// Every standard spelling has a colon after its hour, and colons are quick to find.
	const longestDate = 32
	for from := 0; from < n; {
		colon := bytes.IndexByte(text[from:], ':')
		if colon < 0 {
			break
		}
		colon += from
		if colon > 0 && isDigit(text[colon-1]) {
			if unixNanos, ok := p.search(text, max(from, colon-longestDate), min(colon, n), standardFormats...); ok {
				return unixNanos, true
			}
		}
		from = colon + 1
	}
	return 0, false
}

// search returns the first time that starts in text[from:to], other than in the
// middle of a number or a word.
func (p *Parser) search(text []byte, from, to int, formats ...format) (unixNanos int64, ok bool) {
	for i := from; i < to; i++ {
		if i > 0 && (isDigit(text[i-1]) && isDigit(text[i]) || isLetter(text[i-1]) && isLetter(text[i])) {
			continue
		}
		digits, _ := cutDigits(text[i:])
		first, afterDigits := text[i], text[min(i+len(digits), len(text)-1)]
		for _, f := range formats {
			if !f.mayStartWith(first, afterDigits) {
				continue
			}
			var r reading
			if r.read(f, text[i:]) {
				return p.calendar.resolve(&r)
			}
		}
	}
	return 0, false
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
