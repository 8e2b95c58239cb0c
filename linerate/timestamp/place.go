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
	spec   string // its selector
	column int    // in a table, from 0
}

func (p *Parser) selectorOf(at place) *selector.Selector {
	if p.table != nil {
		return p.table.Column(at.column)
	}
	s, err := selector.Parse(at.spec, "")
	if err != nil { // a name that no path can spell
		s, _ = selector.Parse("line", "")
	}
	return s
}

// A candidate is a time that one line has in one place.
type candidate struct {
	place
	reading reading
	rank    int // the lowest is the likeliest
}

// Ranks. The index in timeNames comes first, and is the only one for a Unix time.
const (
	nested  = 100  // is added for each object that a value is inside
	unnamed = 1000 // a JSON or logfmt value or a cell that is nothing but a time
	inText  = 2000 // plus the number of the field that it starts in
)

// timeNames are what loggers call a record's own time, in lower case and without punctuation.
var timeNames = []string{"timestamp", "time", "ts", "t", "datetime", "date", "asctime", "realtimetimestamp", "timelocal", "timeiso8601"}

// nameTrimmings matches what a name may have besides: punctuation, and the time's unit or scale.
var nameTrimmings = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`[^a-z0-9]|utc|(milli|micro|nano|second|sec)s?|[mun]s$`)
})

func rankOfName(name string) int {
	name = strings.ToLower(name)
	if i := slices.Index(timeNames, strings.Trim(name, "@_$ ")); i >= 0 {
		return i
	}
	bare := nameTrimmings().ReplaceAllString(name, "")
	stem := strings.ReplaceAll(strings.ReplaceAll(bare, "unix", ""), "epoch", "")
	if slices.Contains(timeNames, stem) || stem == "" && bare != "" {
		return len(timeNames)
	}
	return unnamed
}

// likeliest returns the time with the best name, or else the first value that
// is a time, or else the first time in the text.
func (p *Parser) likeliest(unit []byte) (best candidate, ok bool) {
	var all []candidate
	unit = bytes.TrimPrefix(unit, []byte("\uFEFF"))
	switch {
	case p.table != nil:
		for i, name := range p.table.Names() {
			cell, _ := p.table.Column(i).Select(unit)
			all = p.appendValue(all, place{column: i}, rankOfName(name), cell)
		}
	case bytes.HasPrefix(bytes.TrimLeft(unit, " \t"), []byte("{")):
		all = p.appendMembers(all, gjson.ParseBytes(unit), "json:", 0)
	default:
		all = p.appendPairs(all, unit)
	}
	if len(all) > 0 {
		return slices.MinFunc(all, func(a, b candidate) int { return a.rank - b.rank }), true
	}
	if p.table != nil {
		return best, false
	}
	return p.firstInText(unit)
}

// appendValue adds a value that has a time's name and a time in it, or is nothing but a time.
func (p *Parser) appendValue(all []candidate, at place, rank int, value []byte) []candidate {
	c := candidate{place: at, rank: rank}
	// A small number under "time" is more likely a duration.
	const year2001 = 1e18
	if rank < unnamed && !p.isCustom() && c.reading.readUnix(value) && c.reading.nanos >= year2001 {
		return append(all, c)
	}
	m, ok := firstMatch(p.spellings, value, 0, len(value))
	if !ok || rank >= unnamed && !trimmings().Match(slices.Concat(value[:m.start], m.rest)) {
		return all
	}
	c.reading = m.reading
	return append(all, c)
}

// trimmings matches what may stand around a time that is a whole value:
// brackets, a weekday, and a zone's name.
var trimmings = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\W*((Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*)?\W*([A-Z]{3,4})?\W*$`)
})

func (p *Parser) appendMembers(all []candidate, object gjson.Result, path string, depth int) []candidate {
	const maxDepth = 3
	for name, value := range object.ForEach {
		quoted, _ := json.Marshal(name.Str) // a string never fails
		spec := path + "[" + string(quoted) + "]"
		switch {
		case value.IsObject() && depth < maxDepth:
			all = p.appendMembers(all, value, spec, depth+1)
		case value.Type == gjson.String:
			all = p.appendValue(all, place{spec: spec}, rankOfName(name.Str)+depth*nested, []byte(value.Str))
		case value.Type == gjson.Number:
			all = p.appendValue(all, place{spec: spec}, rankOfName(name.Str)+depth*nested, []byte(value.Raw))
		}
	}
	return all
}

var logfmtPair = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[ \t]*([^\s="]+)=("(?:[^"\\]|\\.)*"|\S*)`)
})

// appendPairs reads only the pairs that a line starts with. After other text,
// a pair such as time=... is a part of the message.
func (p *Parser) appendPairs(all []candidate, line []byte) []candidate {
	for {
		pair := logfmtPair().FindSubmatch(line)
		if pair == nil {
			return all
		}
		all = p.appendValue(all, place{spec: "logfmt:" + string(pair[1])}, rankOfName(string(pair[1])), bytes.Trim(pair[2], `"`))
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

// firstInText finds nothing if the unit's own time cannot be read, because a
// date in the message would then stand in for it.
func (p *Parser) firstInText(unit []byte) (c candidate, ok bool) {
	m, ok := firstMatch(p.spellings, unit, 0, len(unit))
	if !ok || !p.isCustom() && unreadTime().Match(unit[:m.start]) {
		return c, false
	}
	before := unit[:m.start+1]
	if bytes.Contains(before, []byte("\n")) { // in a record, fields are only on the first line
		return candidate{place{spec: "line"}, m.reading, 2 * inText}, true
	}
	field := len(bytes.FieldsFunc(before, func(r rune) bool { return r == ' ' || r == '\t' }))
	return candidate{place{spec: "field:" + strconv.Itoa(field)}, m.reading, inText + field}, true
}
