package timestamp

// zoneHours has UTC, and the zones whose names change with summer time. Any
// other name would only shift all of a log's times alike.
var zoneHours = map[string]int{
	"UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
	"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8,
	"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}

// zone reads Z, +01, +0100, +01:00, CET or GMT+0100, if one is there.
func (r *reading) zone() (found bool) {
	before := r.rest
	apart := r.skipBlanks()
	switch {
	case len(r.rest) == 0:
	case !isLetter(r.rest[0]):
		found = r.numericZone(apart)
	case !apart && r.skip('Z'):
		found = true
	default:
		found = r.namedZone()
	}
	if !found {
		r.rest = before
	}
	return found
}

func (r *reading) namedZone() bool {
	name := r.word()
	if len(name) < len("UTC") || name[len(name)-1] != 'T' && name[0] != 'U' {
		return false // as for most words, without a look-up
	}
	hours, known := zoneHours[string(name)]
	if !known {
		return false
	}
	r.offset = hours * 3600
	if after := r.rest; hours != 0 || !r.numericZone(false) {
		r.rest = after
	}
	return true
}

// numericZone takes, after a blank, only what could hardly be some other signed number.
func (r *reading) numericZone(apart bool) bool {
	var hours, minutes int
	west := r.skip('-')
	if !west && !r.skip('+') || !r.number(&hours, 2, 2) {
		return false
	}
	r.skip(':')
	whole := r.number(&minutes, 2, 2) && (len(r.rest) == 0 || !isDigit(r.rest[0]))
	if hours >= 24 || minutes >= 60 || apart && (!whole || hours > 14 || minutes%15 != 0) {
		return false
	}
	if r.offset = hours*3600 + minutes*60; west {
		r.offset = -r.offset
	}
	return true
}
