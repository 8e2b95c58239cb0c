package timestamp

import (
	"bytes"
	"strings"

	"github.com/throttle/throttle/linerate/selector"
)

// A source is a part of each line in which times of some spellings are looked for.
type source struct {
	where     *selector.Selector // nil for the whole unit
	spellings []spelling
	readsUnix bool
	place     place // if the Parser found it
	found     int   // how many times it has had
	minute    minuteCache
}

// read finds the source's time in a unit.
func (p *Parser) read(s *source, unit []byte, r *reading) bool {
	if s.where == nil {
		return p.readNearest(s, unit, r)
	}
	text, n, ok := s.where.SelectOnward(unit)
	if !ok {
		return false
	}
	if s.minute.read(text, n, r) {
		return true
	}
	if s.readsUnix && r.readUnix(text[:n]) {
		return p.last != 0 || !p.isDayNumber(s, r)
	}
	m, ok := firstMatch(s.spellings, text, 0, n)
	if ok {
		*r = m.reading
		s.minute.keep(s.spellings[m.spelling].format, text, m.start)
	}
	return ok
}

// isDayNumber reports whether a table's first time could be a date from 2000 to
// 2099 as a spreadsheet stores it, in days since 1900.
func (p *Parser) isDayNumber(s *source, r *reading) bool {
	const year2000, year2100 = 36526e9, 73051e9
	if !s.where.IsColumn() || r.nanos < year2000 || r.nanos >= year2100 {
		return false
	}
	p.doubt = "the times may be a spreadsheet's day numbers: save them as dates or, if they are seconds, give the format %s"
	return true
}

// readNearest is for times that have no fixed place. Of several, it takes the
// one that is nearest to the last time.
func (p *Parser) readNearest(s *source, unit []byte, r *reading) (found bool) {
	for m := range matches(s.spellings, unit, len(unit)) {
		if !found || p.last != 0 && p.distance(m.reading) < p.distance(*r) {
			*r = m.reading
		}
		found = true
	}
	return found
}

// distance returns how many nanoseconds a reading is from the last time.
func (p *Parser) distance(r reading) int64 {
	calendar := p.calendar // a copy, since it remembers what it resolves
	at, ok := calendar.resolve(&r)
	if !ok {
		return endOfTime * 1e9
	}
	return max(at-p.last, p.last-at)
}

// A minuteCache holds a time as far as its seconds. Most lines start their time
// as the line before did, and so only their seconds have to be read.
type minuteCache struct {
	start   int    // of the time, in the selected text
	head    []byte // its text up to the seconds
	reading reading
	tail    format // from the seconds on
}

func (c *minuteCache) keep(f format, text []byte, start int) {
	c.head = c.head[:0]
	seconds := strings.Index(string(f), ":%S")
	if seconds < 0 {
		return
	}
	c.start = start
	c.tail = f[seconds+len(":"):]
	c.reading = reading{}
	if c.reading.read(f[:seconds+len(":")], text[start:]) {
		c.head = append(c.head, text[start:len(text)-len(c.reading.rest)]...)
	}
	c.reading.rest = nil
}

func (c *minuteCache) read(text []byte, n int, r *reading) bool {
	if len(c.head) == 0 || c.start >= n || !bytes.HasPrefix(text[c.start:], c.head) || continuesRun(text, c.start) {
		return false
	}
	// Further in than the cached time's own length, another time could come first.
	if c.start >= len(c.head) && bytes.IndexByte(text[:c.start], ':') >= 0 {
		return false
	}
	*r = c.reading
	return r.read(c.tail, text[c.start+len(c.head):])
}
