package timestamp

import (
	"slices"
	"strings"
)

// A reading holds the parts of a time as a line gives them. The year, month
// and day are zero where it does not.
type reading struct {
	date
	hour, minute, second int
	nanos                int64
	offset               int  // seconds east of UTC
	unix                 bool // nanos is the whole time
	half                 byte // 'a' or 'p', if the hour is of a twelve-hour clock

	rest []byte // what is still to be read
}

// read reports whether text starts with a time in the format.
func (r *reading) read(f format, text []byte) bool {
	r.rest = text
	for i := 0; i < len(f); i++ {
		ok := true
		if f[i] == ' ' {
			r.skipBlanks()
			continue
		} else if f[i] != '%' {
			if !r.skip(f[i]) {
				return false
			}
			continue
		}
		switch i++; f[i] {
		case 'Y':
			ok = r.number(&r.year, 4, 4) && r.year > 0
		case 'y':
			ok = r.number(&r.year, 2, 2)
			r.year = fullYear(r.year)
		case 'm':
			ok = r.number(&r.month, 1, 2) && 1 <= r.month && r.month <= 12
		case 'b':
			r.month = monthOf(r.word())
			ok = r.month > 0
		case 'd':
			ok = r.number(&r.day, 1, 2) && 1 <= r.day && r.day <= 31
		case 'j':
			ok = r.number(&r.yearDay, 1, 3) && 1 <= r.yearDay && r.yearDay <= 366
		case 'a':
			ok = len(r.word()) > 0
		case 'H':
			ok = r.number(&r.hour, 1, 2) && r.hour < 24
		case 'M':
			ok = r.number(&r.minute, 1, 2) && r.minute < 60
		case 'S':
			ok = r.number(&r.second, 1, 2) && r.second <= 60
			// A point or a comma starts a fraction, unless the format has another use for it.
			if len(r.rest) > 1 && isPoint(r.rest[0]) && isDigit(r.rest[1]) && (i+1 == len(f) || f[i+1] != r.rest[0]) {
				r.nanos, r.rest = cutFraction(r.rest[1:])
			}
		case 'f':
			fraction, rest := cutFraction(r.rest)
			r.nanos, r.rest = r.nanos+fraction, rest
		case 'L': // with no point before it, 5 is 5 ms
			digits, rest := cutDigits(r.rest)
			r.nanos, r.rest = r.nanos+int64(appendDigits(0, digits, min(len(digits), 3)))*1e6, rest
		case 'E':
			r.optionalYear()
		case 'p':
			ok = r.halfOfDay()
		case 'P':
			r.optionalHalfOfDay()
		case 'K':
			ok = r.klogDate()
		case 'D':
			r.shortDate = true
			ok = r.number(&r.year, 2, 2) && r.skip('/') && r.number(&r.month, 2, 2) && r.skip('/') && r.number(&r.day, 2, 2)
		case 'Z':
			if !r.zone() {
				r.word()
			}
		case 'z':
			r.zone()
		case 's':
			r.nanos, r.rest, ok = cutUnix(r.rest)
			r.unix = true
		case '%':
			ok = r.skip('%')
		}
		if !ok {
			return false
		}
	}
	return true
}

func (r *reading) halfOfDay() bool {
	word := r.word()
	if len(word) != 2 || lower(word[1]) != 'm' || lower(word[0]) != 'a' && lower(word[0]) != 'p' {
		return false
	}
	r.half = lower(word[0])
	return true
}

// optionalHalfOfDay leaves alone a message that starts with "PM:", as Linux's do.
func (r *reading) optionalHalfOfDay() {
	before := r.rest
	r.skipBlanks()
	if len(r.rest) < 2 || lower(r.rest[1]) != 'm' || r.hour == 0 || r.hour > 12 || !r.halfOfDay() || r.skip(':') {
		r.rest, r.half = before, 0
	}
}

// optionalYear reads a year that is a word of its own, also after the name of a zone that is not known.
func (r *reading) optionalYear() {
	before, year := r.rest, 0
	r.skipBlanks()
	if name := r.word(); len(name) == 0 || name[len(name)-1] != 'T' {
		r.rest = before
	}
	if r.skipBlanks() && r.number(&year, 4, 4) && 1970 <= year && year < 2100 &&
		(len(r.rest) == 0 || strings.IndexByte(" \t\r\n])\",:;|", r.rest[0]) >= 0) {
		r.year = year
	} else {
		r.rest = before
	}
}

// klogDate reads a level and a date, as in I0314 or I20260314.
func (r *reading) klogDate() bool {
	if !r.skip('I') && !r.skip('W') && !r.skip('E') && !r.skip('F') {
		return false
	}
	if digits, _ := cutDigits(r.rest); len(digits) == len("20260314") {
		r.number(&r.year, 4, 4)
	}
	return r.number(&r.month, 2, 2) && 1 <= r.month && r.month <= 12 && r.number(&r.day, 2, 2) && 1 <= r.day && r.day <= 31
}

// secondOfDay is in UTC, and so may be negative or more than a day.
func (r *reading) secondOfDay() int64 {
	hour := r.hour
	switch r.half {
	case 'a':
		hour %= 12
	case 'p':
		hour = hour%12 + 12
	}
	return int64(hour*3600 + r.minute*60 + r.second - r.offset)
}

func (r *reading) skip(c byte) bool {
	if len(r.rest) == 0 || r.rest[0] != c && lower(r.rest[0]) != lower(c) {
		return false
	}
	r.rest = r.rest[1:]
	return true
}

func (r *reading) skipBlanks() (skipped bool) {
	for len(r.rest) > 0 && isBlank(r.rest[0]) {
		r.rest, skipped = r.rest[1:], true
	}
	return skipped
}

func (r *reading) number(into *int, fewestDigits, mostDigits int) bool {
	text, value, n := r.rest, 0, 0
	for ; n < mostDigits && n < len(text) && isDigit(text[n]); n++ {
		value = value*10 + int(text[n]-'0')
	}
	*into, r.rest = value, text[n:]
	return n >= fewestDigits
}

func (r *reading) word() []byte {
	text, n := r.rest, 0
	for n < len(text) && isLetter(text[n]) {
		n++
	}
	r.rest = text[n:]
	return text[:n]
}

var months = []string{"january", "february", "march", "april", "may", "june",
	"july", "august", "september", "october", "november", "december"}

// monthOf returns the number of the month whose name starts with word, or zero.
func monthOf(word []byte) int {
	if len(word) < 3 {
		return 0
	}
	return 1 + slices.IndexFunc(months, func(name string) bool {
		for i, c := range word {
			if i == len(name) || name[i] != lower(c) {
				return false
			}
		}
		return true
	})
}
