package timestamp

import (
	"bytes"
	"iter"
)

// A spelling is a format, and what is known of where it may start.
type spelling struct {
	format format
	custom bool // the user's; it need not have hours, minutes and seconds
	short  bool // it would also match the end of a longer date
}

// standardSpellings use four directives that users' formats lack: %P is an
// optional AM or PM, %E an optional year, %K is klog's letter and date, and %D a
// date of three two-digit numbers.
var standardSpellings = []spelling{
	{format: "%Y-%m-%dT%H:%M:%S%z"},
	{format: "%Y-%m-%d %H:%M:%S%P%z"},
	{format: "%Y/%m/%d %H:%M:%S%P%z"},
	{format: "%Y.%m.%d %H:%M:%S%P%z"},
	{format: "%d/%b/%Y:%H:%M:%S%z"},
	{format: "%d/%b/%Y %H:%M:%S%z"},
	{format: "%d %b %Y %H:%M:%S%P%z"},
	{format: "%d-%b-%Y %H:%M:%S%P%z"},
	{format: "%b %d, %Y %H:%M:%S%P%z"},
	{format: "%b %d %H:%M:%S%P%z%E%z"},
	{format: "%b %d %Y %H:%M:%S%P%z"},
	{format: "%K %H:%M:%S%z"},
	{format: "%m-%d %H:%M:%S%z", short: true},
	{format: "%D %H:%M:%S%P%z", short: true},
}

// maxDateLength is how far before its first colon a standard time may start:
// "September 14, 2026 09", and some padding.
const maxDateLength = 26

// A match is a time in a text.
type match struct {
	reading
	start  int
	format format
}

// matches yields the times that are in text, from left to right.
func matches(spellings []spelling, text []byte) iter.Seq[match] {
	return func(yield func(match) bool) {
		for from := 0; from < len(text); {
			m, ok := firstMatch(spellings, text, from, len(text))
			if !ok || !yield(m) {
				return
			}
			from = max(len(text)-len(m.rest), m.start+1)
		}
	}
}

// firstMatch finds the first time that starts in text[from:n]. For the standard
// spellings it looks only just before a time of day, which is quick to find.
func firstMatch(spellings []spelling, text []byte, from, n int) (m match, ok bool) {
	if spellings[0].custom {
		return matchBetween(spellings, text, from, n)
	}
	for next := from; !ok && from < n; next++ {
		colon := bytes.IndexByte(text[next:], ':')
		if colon < 0 {
			break
		}
		next += colon
		if next > 0 && next+2 < len(text) && isDigit(text[next-1]) && isDigit(text[next+1]) && (text[next+2] == ':' || next+3 < len(text) && text[next+3] == ':') {
			m, ok = matchBetween(spellings, text, max(from, next-maxDateLength), min(next, n))
			from = next
		}
	}
	return m, ok
}

func matchBetween(spellings []spelling, text []byte, from, to int) (match, bool) {
	for i := from; i < to; i++ {
		if continuesRun(text, i) || !spellings[0].custom && !isDigit(text[i]) && !isLetter(text[i]) {
			continue
		}
		for _, s := range spellings {
			if s.short && continuesDate(text, i) {
				continue
			}
			if m := (match{start: i, format: s.format}); m.read(s.format, text[i:]) {
				return m, true
			}
		}
	}
	return match{}, false
}

// continuesRun reports whether text[i] is in the middle of a number or a word.
func continuesRun(text []byte, i int) bool {
	return i > 0 && (isDigit(text[i-1]) && isDigit(text[i]) || isLetter(text[i-1]) && isLetter(text[i]))
}

// continuesDate reports whether a number and a date's punctuation come before text[i].
func continuesDate(text []byte, i int) bool {
	return i > 1 && isDigit(text[i-2]) && (text[i-1] == '-' || text[i-1] == '/' || text[i-1] == '.')
}
