package selector

import (
	"fmt"

	"github.com/throttle/throttle/linerate/selector/internal/matcher"
)

// A Regexp matches units against regular expressions in the syntax of package
// regexp.
//
// Like grep, it looks at each line of a unit in turn, so ^ and $ match at the
// ends of every line, CRLF or not. An expression that asks to cross lines, with
// \n or with a dot after (?s), looks at the unit as a whole.
type Regexp struct{ choices []expression }

// Compile returns a Regexp that matches what any of the expressions does.
func Compile(exprs ...string) (*Regexp, error) {
	var re Regexp
	for _, expr := range exprs {
		m, err := matcher.New(expr, false)
		if err != nil {
			return nil, fmt.Errorf("bad pattern %#q: %w", expr, err)
		}
		re.choices = append(re.choices, expression{m})
	}
	return &re, nil
}

// Match reports whether the unit has a match.
func (re *Regexp) Match(unit []byte) bool {
	text := trim(unit)
	for _, e := range re.choices {
		if _, ok := e.pick(text, nil); ok {
			return true
		}
	}
	return false
}

// MatchLine is Match for a unit that is known to be one line. It is quicker, as
// an expression such as ^\S then reads only the start.
func (re *Regexp) MatchLine(line []byte) bool {
	text := trim(line)
	for _, e := range re.choices {
		if _, ok := e.Find(text); ok {
			return true
		}
	}
	return false
}

// An expression is the picker of regex:RE.
type expression struct{ *matcher.Matcher }

func parseRegex(expr string) (picker, error) {
	m, err := matcher.New(expr, true)
	return expression{m}, err
}

func (e expression) pick(text []byte, _ *buffer) (key []byte, ok bool) {
	if e.CrossesLines {
		return e.Find(text)
	}
	for more := true; more && !ok; {
		var line []byte
		line, text, more = cutLine(text)
		key, ok = e.Find(line)
	}
	return key, ok
}
