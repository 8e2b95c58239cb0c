package timestamp

import (
	"cmp"
	"slices"
	"time"
)

// fewLines is the least evidence on which a Parser keeps to a source, or leaves one.
const fewLines = 3

// Sample shows the Parser some consecutive lines before their times are asked
// for. One that was given no selector settles on the place and spelling that
// most of them have; without a sample, it goes by the first time that it meets.
//
// Later, a sample of lines in which it found no time lets it take up a new spelling.
func (p *Parser) Sample(units [][]byte) {
	if !p.automatic {
		return
	}
	best, ok := p.choose(p.count(units))
	if !ok || p.isSettled() && (best.lines < fewLines || 2*best.lines <= len(units)) {
		return
	}
	for _, s := range p.sources {
		s.found = 0
	}
	p.addSource(best.place, best.lines)
	if best.kind == anywhere && p.last == 0 {
		p.startNear(units)
	}
}

func (p *Parser) isSettled() bool { return len(p.sources) > 0 && p.sources[0].found >= fewLines }

// A tally is the evidence for one place.
type tally struct {
	sighting // the first
	lines    int
	weight   int
	lastLine int
}

func (p *Parser) count(units [][]byte) (tallies []tally) {
	for line, unit := range units {
		// Dates in the indented lines of a stack trace count for little.
		weight := 8
		if len(unit) > 0 && isBlank(unit[0]) {
			weight = 1
		}
		for _, s := range p.sightings(unit) {
			i := slices.IndexFunc(tallies, func(t tally) bool { return t.place == s.place })
			if i < 0 {
				tallies = append(tallies, tally{s, 1, weight, line})
			} else if t := &tallies[i]; t.lastLine != line {
				t.lines++
				t.weight += weight
				t.lastLine = line
			}
		}
	}
	return tallies
}

// choose takes the likeliest of the places that many lines have.
func (p *Parser) choose(tallies []tally) (best tally, ok bool) {
	weights := map[place]int{}
	most := 0
	for _, t := range tallies {
		weights[t.place] = t.weight
		most = max(most, t.weight)
	}
	all := slices.Clone(tallies)
	tallies = slices.DeleteFunc(tallies, func(t tally) bool {
		// A time that starts its line is the line's own, even among many dates in messages.
		if t.spec == "field:1" && 4*t.weight >= most {
			return false
		}
		// If a tenth of a spelling's times are in other fields, it has no fixed place.
		wanders := t.kind == inField && 10*t.weight < 9*weights[place{kind: anywhere, spelling: t.spelling}] && p.hasNeighbour(t, all)
		// A name says so much that half as many lines will do.
		return wanders || 2*t.weight < most || t.kind != wellNamed && 4*t.weight < 3*most
	})
	if len(tallies) == 0 {
		return best, false
	}
	return slices.MinFunc(tallies, func(a, b tally) int {
		// In plain text the leftmost time wins, whether or not it has a fixed field.
		return cmp.Or(cmp.Compare(min(a.kind, inField), min(b.kind, inField)), a.order-b.order, cmp.Compare(a.kind, b.kind))
	}), true
}

// hasNeighbour reports whether another field has a time of the same spelling
// within a day of t's. If not, the other fields only hold dates in messages.
func (p *Parser) hasNeighbour(t tally, all []tally) bool {
	from := Parser{calendar: p.calendar}
	from.last, _ = from.calendar.resolve(&t.reading)
	return slices.ContainsFunc(all, func(other tally) bool {
		return other.kind == inField && other.spelling == t.spelling && other.spec != t.spec && time.Duration(from.distance(other.reading)) < 24*time.Hour
	})
}

// startNear gives readNearest a time to start from: that of a line which has only one.
func (p *Parser) startNear(units [][]byte) {
	for _, unit := range units {
		if all := slices.Collect(matches(p.sources[0].spellings, unit, len(unit))); len(all) == 1 {
			calendar := p.calendar
			p.last, _ = calendar.resolve(&all[0].reading)
			return
		}
	}
}

// readElsewhere is for a line that has no time in any source. It may be in a new
// spelling, or only hold a date in its message. A time is believed if its name
// says so, or if it carries on from the last.
func (p *Parser) readElsewhere(unit []byte, r *reading) bool {
	indented := len(unit) > 0 && isBlank(unit[0])
	if !p.isSettled() && (!indented || len(p.sources) == 0) {
		best, ok := p.choose(p.count([][]byte{unit}))
		if ok {
			p.addSource(best.place, 1)
			*r = best.reading
		}
		return ok
	}
	if indented {
		return false
	}
	for _, s := range p.sightings(unit) {
		distance := time.Duration(p.distance(s.reading))
		// In the usual field, a new spelling may also bring a new zone.
		usualField := s.kind == inField && s.spec == p.sources[0].place.spec && distance < 24*time.Hour
		if s.kind == wellNamed && s.order < len(timeNames) || usualField {
			p.addSource(s.place, 1)
		} else if distance > 5*time.Minute {
			continue
		}
		*r = s.reading
		return true
	}
	return false
}
