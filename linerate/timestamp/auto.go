package timestamp

import (
	"bytes"
	"slices"
	"time"
)

// fewLines is the evidence on which a Parser leaves a place that it has settled on.
const fewLines = 3

// Sample shows the Parser some consecutive lines before their times are asked
// for. One that was given no selector settles on the place where most of them
// have their likeliest time. Without a sample, it goes by the first line that has one.
//
// Later, a sample of lines in which it found no time moves it to a new place,
// if most of them agree on one.
func (p *Parser) Sample(units [][]byte) {
	if !p.automatic {
		return
	}
	// Dates in a stack trace say nothing, unless the whole log is indented.
	voters := slices.DeleteFunc(slices.Clone(units), isIndented)
	best, votes := p.vote(voters)
	if votes == 0 && p.where == nil {
		best, votes = p.vote(units)
	}
	if votes == 0 || p.where != nil && (votes < min(p.found, fewLines) || 2*votes <= len(voters)) {
		return
	}
	p.where, p.readsUnix, p.found = p.selectorOf(best.place), best.rank < unnamed && !p.isCustom(), 0
	p.last, _ = p.peek(best.reading)
}

func isIndented(unit []byte) bool { return len(unit) > 0 && isBlank(unit[0]) }

// vote returns a time in the commonest place. Of two, the better rank wins.
func (p *Parser) vote(units [][]byte) (best candidate, most int) {
	votes := map[place]int{}
	for _, unit := range units {
		if c, ok := p.likeliest(unit); ok {
			if votes[c.place]++; votes[c.place] > most || votes[c.place] == most && c.rank < best.rank {
				best, most = c, votes[c.place]
			}
		}
	}
	return best, most
}

// readElsewhere is for a line that has no time in the usual place. It may have
// one in another, or only a date in its message. A time is believed if it is
// within a day of the last, or if its name says so.
func (p *Parser) readElsewhere(unit []byte, r *reading) (found bool) {
	if p.where == nil {
		p.Sample([][]byte{unit})
		return p.where != nil && p.readInPlace(unit, r)
	}
	if isIndented(unit) || p.table != nil { // another column's date is not the row's time
		return false
	}
	nearest := int64(24 * time.Hour)
	for m := range matches(p.spellings, unit) {
		if at, ok := p.peek(m.reading); ok && max(at-p.last, p.last-at) < nearest {
			*r, nearest, found = m.reading, max(at-p.last, p.last-at), true
		}
	}
	if found || !bytes.ContainsAny(unit, "{=") {
		return found
	}
	c, ok := p.likeliest(unit)
	*r = c.reading
	return ok && c.rank < unnamed
}

// peek resolves a reading, and leaves the calendar as it was.
func (p *Parser) peek(r reading) (unixNanos int64, ok bool) {
	calendar := p.calendar
	return calendar.resolve(&r)
}
