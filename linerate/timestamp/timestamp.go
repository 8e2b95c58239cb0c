// Package timestamp reads the times of log lines, exactly and without allocating.
//
// These spellings need no format. Letter case does not matter, and the seconds
// may have a fraction after a point or a comma.
//
//	2026-03-14T09:00:01Z        RFC 3339; the zone is optional
//	2026-03-14 09:00:01,250     the same with a space
//	2026/03/14 09:00:01         nginx's error log and Go's log package; also with dots
//	14/Mar/2026:09:00:01 +0100  Common Log; with a space before the hour, Django and Flask
//	14 Mar 2026 09:00:01.250    Redis and HTTP; with hyphens, Tomcat
//	Mar 14, 2026 9:00:01 AM     java.util.logging
//	Mar 14 09:00:01             syslog
//	Sat Mar 14 09:00:01 2026    C's ctime, date(1) and Apache's error log
//	I0314 09:00:01.250000       klog and glog
//	03-14 09:00:01.250          Android
//	26/03/14 09:00:01           Spark
//	1773478801.25               Unix s, ms, µs or ns, told apart by size; only
//	                            through a selector, or under a name such as ts
//
// A zone that follows is read too: a number, or a common name such as CEST or
// EDT. A time with none is UTC, so a log gives the same result on every machine.
package timestamp

import "github.com/throttle/throttle/linerate/selector"

// A Parser reads the times of one log. It remembers the last, to fill in the
// year or the date where lines leave them out, and so is not safe for
// concurrent use.
type Parser struct {
	spellings []spelling
	table     *selector.Table
	automatic bool // the Parser finds the place itself

	where     *selector.Selector // nil until it has
	readsUnix bool
	usual     format
	found     int // how many times it has had there

	calendar calendar
	last     int64 // the last time found, in Unix nanoseconds
	doubt    string
}

// NewParser returns a Parser for the time that starts in the part of a line
// that where selects. If where is nil, the Parser settles on the place where
// most lines have their time, and ignores other dates: see [Parser.Sample].
//
// The layout is empty for the standard spellings. Otherwise it is a strftime
// format, such as "%d.%m.%Y %H:%M:%S", or a layout of package time, such as
// "02.01.2006 15:04:05".
func NewParser(where *selector.Selector, layout string) (*Parser, error) {
	p := &Parser{spellings: standardSpellings, automatic: where == nil, where: where, readsUnix: layout == ""}
	if layout != "" {
		f, err := parseFormat(layout)
		if err != nil {
			return nil, err
		}
		p.spellings = []spelling{{format: f, custom: true}}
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
	if !p.readInPlace(unit, &r) && (!p.automatic || !p.readElsewhere(unit, &r)) {
		return 0, false
	}
	if unixNanos, ok = p.calendar.resolve(&r); ok {
		p.last = unixNanos
	}
	return unixNanos, ok
}

// Doubt says why the Parser has refused what looked like a time, or is empty.
func (p *Parser) Doubt() string { return p.doubt }

func (p *Parser) isCustom() bool { return p.spellings[0].custom }

func (p *Parser) readInPlace(unit []byte, r *reading) bool {
	if p.where == nil {
		return false
	}
	text, n, ok := p.where.SelectOnward(unit)
	if !ok {
		return false
	}
	if p.readsUnix && r.readUnix(text[:n]) {
		ok = p.last != 0 || !p.isDayNumber(r)
	} else {
		ok = p.readSpelt(text, n, r)
	}
	if ok {
		p.found++
	}
	return ok
}

// readSpelt reads the first time that starts in text[:n]. It tries the spelling
// of the line before first, which keeps --time auto at twice gawk's speed.
func (p *Parser) readSpelt(text []byte, n int, r *reading) bool {
	start := 0
	if n > 1 && text[0] == '[' {
		start = 1
	}
	if p.usual != "" && r.read(p.usual, text[start:]) {
		return true
	}
	m, ok := firstMatch(p.spellings, text, 0, n)
	if *r = m.reading; ok && m.start == start {
		p.usual = m.format
	}
	return ok
}

// isDayNumber reports whether a table's first time could be a date from 2000 to
// 2099 as a spreadsheet stores it, in days since 1900.
func (p *Parser) isDayNumber(r *reading) bool {
	const year2000, year2100 = 36526e9, 73051e9
	if !p.where.IsColumn() || r.nanos < year2000 || r.nanos >= year2100 {
		return false
	}
	p.doubt = "the times may be a spreadsheet's day numbers: save them as dates or, if they are seconds, give the format %s"
	return true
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
