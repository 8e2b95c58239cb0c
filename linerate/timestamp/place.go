package timestamp

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/throttle/throttle/linerate/selector"
)

// A place is where in its lines a log may have its time.
type place struct {
	kind     placeKind
	spec     string // its selector
	column   int    // in a table, from 0
	spelling int    // for inField and anywhere; a value of its own may have any
}

// Kinds of place, the most trusted first.
type placeKind uint8

const (
	wellNamed placeKind = iota // a value of its own, under one of timeNames
	ownValue                   // a JSON or logfmt value or a cell that is nothing but a time
	inField                    // it starts in the same field of each line
	anywhere
)

// timeNames are what loggers call a record's own time, in lower case and
// without the punctuation around them.
var timeNames = []string{"timestamp", "time", "ts", "t", "datetime", "date", "asctime", "realtime_timestamp", "time_local", "time_iso8601"}

// A sighting is a time that one line has in one place.
type sighting struct {
	place
	reading reading
	order   int // among places of a kind, the lowest is the likeliest
}

func (p *Parser) newSource(at place) *source {
	s := &source{place: at, spellings: p.spellings, readsUnix: at.kind == wellNamed && !p.spellings[0].custom}
	if at.kind >= inField {
		s.spellings = p.spellings[at.spelling : at.spelling+1]
	}
	switch {
	case p.table != nil:
		s.where = p.table.Column(at.column)
	case at.kind != anywhere:
		s.where, _ = selector.Parse(at.spec, "") // should it fail, nil looks in the whole unit
	}
	return s
}

// sightings returns all the times in a unit.
func (p *Parser) sightings(unit []byte) (all []sighting) {
	if p.table != nil {
		for i, name := range p.table.Names() {
			cell, _ := p.table.Column(i).Select(unit)
			all = p.appendValue(all, place{column: i}, name, cell)
		}
		return all
	}
	unit = bytes.TrimPrefix(unit, []byte("\uFEFF"))
	if bytes.HasPrefix(bytes.TrimLeft(unit, " \t"), []byte("{")) {
		all = p.appendMembers(all, gjson.ParseBytes(unit), "json:", 0)
	} else if bytes.IndexByte(unit, '=') > 0 {
		all = p.appendPairs(all, unit)
	}
	return p.appendText(all, unit)
}

// appendValue adds a named value, if it is nothing but a time.
func (p *Parser) appendValue(all []sighting, at place, name string, value []byte) []sighting {
	s := sighting{place: at, order: slices.Index(timeNames, strings.ToLower(strings.Trim(name, "@_$ ")))}
	if s.order < 0 {
		s.kind, s.order = ownValue, len(all)
	}
	// A small number under "time" is more likely a duration.
	const year2001 = 1e18
	if s.kind == wellNamed && !p.spellings[0].custom && s.reading.readUnix(value) && s.reading.nanos >= year2001 {
		return append(all, s)
	}
	m, ok := firstMatch(p.spellings, value, 0, len(value))
	if !ok || s.kind != wellNamed && !trimmings().Match(slices.Concat(value[:m.start], m.rest)) {
		return all
	}
	s.reading = m.reading
	return append(all, s)
}

// trimmings matches what may stand around a time that is a whole value:
// brackets, a weekday, and a zone's name.
var trimmings = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\W*((Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*)?\W*([A-Z]{3,4})?\W*$`)
})

func (p *Parser) appendMembers(all []sighting, object gjson.Result, path string, depth int) []sighting {
	const maxDepth = 3
	for name, value := range object.ForEach {
		quoted, _ := json.Marshal(name.Str) // a string never fails
		spec := path + "[" + string(quoted) + "]"
		before := len(all)
		switch {
		case value.IsObject() && depth < maxDepth:
			all = p.appendMembers(all, value, spec, depth+1)
			for i := before; i < len(all); i++ {
				all[i].order += len(timeNames) // an outer name goes before an inner one
			}
		case value.Type == gjson.String:
			all = p.appendValue(all, place{spec: spec}, name.Str, []byte(value.Str))
		case value.Type == gjson.Number:
			all = p.appendValue(all, place{spec: spec}, name.Str, []byte(value.Raw))
		}
	}
	return all
}

var logfmtPair = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[ \t]*([^\s="]+)=("(?:[^"\\]|\\.)*"|\S*)`)
})

// appendPairs reads only the pairs that a line starts with. After other text,
// a pair such as time=... is a part of the message.
func (p *Parser) appendPairs(all []sighting, line []byte) []sighting {
	for {
		pair := logfmtPair().FindSubmatch(line)
		if pair == nil {
			return all
		}
		all = p.appendValue(all, place{spec: "logfmt:" + string(pair[1])}, string(pair[1]), bytes.Trim(pair[2], `"`))
		line = line[len(pair[0]):]
	}
}

// unreadTime matches a time that no standard spelling reads, at the start of a
// line or under a time's name, and then the first letter of a message.
var unreadTime = sync.OnceValue(func() *regexp.Regexp {
	const (
		start     = `(^|\b(time|ts|timestamp)"?[:=])\W*`
		unix      = `1[5-9]\d{8}(\d{3})?`            // 1773478801, from 2017 to 2033
		compact   = `\d{6}(\d\d)?[ T-]\d{6}`         // 260314 090001
		timeOfDay = `([\d./-]+[ T])?\d\d?:\d\d:\d\d` // 14.03.2026 09:00:01
	)
	return regexp.MustCompile(start + `(` + unix + `|` + compact + `|` + timeOfDay + `)[^:\w].*[A-Za-z]`)
})

// appendText adds the times in a unit's text. It adds none if the unit's own
// time cannot be read, because a date in the message would then stand in for it.
func (p *Parser) appendText(all []sighting, unit []byte) []sighting {
	const mostTimes = 8 // a line's own time is among its first few
	n := 0
	for m := range matches(p.spellings, unit, len(unit)) {
		if n == 0 && !p.spellings[0].custom && unreadTime().Match(unit[:m.start]) {
			break
		}
		all = append(all, sighting{place{kind: anywhere, spelling: m.spelling}, m.reading, m.start})
		if before := unit[:m.start+1]; bytes.IndexByte(before, '\n') < 0 {
			field := len(bytes.FieldsFunc(before, func(r rune) bool { return r == ' ' || r == '\t' }))
			all = append(all, sighting{place{kind: inField, spec: "field:" + strconv.Itoa(field), spelling: m.spelling}, m.reading, m.start})
		}
		if n++; n == mostTimes {
			break
		}
	}
	return all
}
