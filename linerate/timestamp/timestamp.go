// Package timestamp reads the times of log lines, exactly and without allocating.
//
// These spellings need no format. Letter case does not matter, and the seconds
// may have a fraction after a point or a comma.
//
//	2026-03-14T09:00:01Z        RFC 3339; the zone is optional
//	2026-03-14 09:00:01,250     the same with a space
//	2026/03/14 09:00:01         nginx's error log and Go's log package; also with dots
//	14/Mar/2026:09:00:01 +0100  Common Log
//	14 Mar 2026 09:00:01.250    Redis and HTTP; with hyphens, Tomcat
//	Mar 14, 2026 9:00:01 AM     java.util.logging
//	Mar 14 09:00:01             syslog
//	I0314 09:00:01.250000       klog and glog
//	03-14 09:00:01.250          Android
//	26/03/14 09:00:01           Spark
//	1773478801.25               Unix s, ms, µs or ns, told apart by size; only
//	                            through a selector, or under a name such as ts
//
// A time with no numeric zone is read as UTC, so a log gives the same result
// on every machine.
package timestamp

import (
	"slices"

	"github.com/throttle/throttle/linerate/selector"
)

// A Parser reads the times of one log. It remembers the last, to fill in the
// year or the date where lines leave them out, and so is not safe for
// concurrent use.
type Parser struct {
	spellings []spelling
	table     *selector.Table
	automatic bool      // the Parser finds its sources itself
	sources   []*source // the one that has found the most times comes first
	calendar  calendar
	last      int64 // the last time found, in Unix nanoseconds
	doubt     string
}

// NewParser returns a Parser for the time that starts in the part of a line
// that where selects. If where is nil, the Parser settles on the place and the
// spelling that most lines have, and ignores other dates: see [Parser.Sample].
//
// The layout is empty for the standard spellings. Otherwise it is a strftime
// format, such as "%d.%m.%Y %H:%M:%S", or a layout of package time, such as
// "02.01.2006 15:04:05".
func NewParser(where *selector.Selector, layout string) (*Parser, error) {
	p := &Parser{spellings: standardSpellings, automatic: where == nil}
	if layout != "" {
		f, err := parseFormat(layout)
		if err != nil {
			return nil, err
		}
		p.spellings = []spelling{{format: f, custom: true}}
	}
	if where != nil {
		p.sources = []*source{{where: where, spellings: p.spellings, readsUnix: layout == ""}}
	}
	return p, nil
}

// NewTableParser returns a Parser that finds the time among a table's columns.
func NewTableParser(table *selector.Table, layout string) (*Parser, error) {
	p, err := NewParser(nil, layout)
	if err == nil {
		p.table = table
	}
	return p, err
}

// Time returns the time of a line or record in Unix nanoseconds, or false if it
// has none in the years 1970 to 2261.
func (p *Parser) Time(unit []byte) (unixNanos int64, ok bool) {
	var r reading
	if !p.readSources(unit, &r) && (!p.automatic || !p.readElsewhere(unit, &r)) {
		return 0, false
	}
	if unixNanos, ok = p.calendar.resolve(&r); ok {
		p.last = unixNanos
	}
	return unixNanos, ok
}

// Doubt says why the Parser has refused what looked like a time, or is empty.
func (p *Parser) Doubt() string { return p.doubt }

func (p *Parser) readSources(unit []byte, r *reading) bool {
	for i, s := range p.sources {
		if !p.read(s, unit, r) {
			continue
		}
		if s.found++; i > 0 && s.found > p.sources[i-1].found {
			p.sources[i-1], p.sources[i] = s, p.sources[i-1]
		}
		return true
	}
	return false
}

// maxSources bounds the work for a line that has no time.
const maxSources = 4

// addSource makes a source of a place. It is tried first if it has found the most.
func (p *Parser) addSource(at place, found int) {
	p.sources = slices.DeleteFunc(p.sources, func(s *source) bool { return s.place == at })
	s := p.newSource(at)
	s.found = found
	p.sources = append(p.sources[:min(len(p.sources), maxSources-1)], s)
	slices.SortStableFunc(p.sources, func(a, b *source) int { return b.found - a.found })
}

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 }
func isBlank(c byte) bool  { return c == ' ' || c == '\t' }

func lower(c byte) byte {
	if isLetter(c) {
		return c | 0x20
	}
	return c
}
