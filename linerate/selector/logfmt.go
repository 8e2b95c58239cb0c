package selector

import (
	"errors"
	"strings"
)

type logfmtName string

func parseLogfmt(name string) (picker, error) {
	name = strings.TrimSpace(name)
	if name == "" || strings.ContainsAny(name, " \t=\"") {
		return nil, errors.New("give the name that stands before the equals sign, as in logfmt:level")
	}
	return logfmtName(name), nil
}

// pick walks the pairs in order, so that it never takes a part of a quoted
// value for a pair.
func (name logfmtName) pick(text []byte, _ *buffer) ([]byte, bool) {
	line, _, _ := cutLine(text)
	word := 0
	for i := 0; i < len(line); i++ {
		if isBlank(line[i]) {
			word = i + 1
		} else if line[i] == '=' {
			value, n := logfmtValue(line[i+1:])
			if string(line[word:i]) == string(name) {
				return value, true
			}
			i += n
			word = i + 1
		}
	}
	return nil, false
}

// logfmtValue returns the value that text starts with, less its quotes, and
// the number of bytes that it takes up.
func logfmtValue(text []byte) (value []byte, n int) {
	if len(text) == 0 || text[0] != '"' {
		for n < len(text) && !isBlank(text[n]) {
			n++
		}
		return text[:n], n
	}
	for n = 1; n < len(text); n++ {
		switch text[n] {
		case '\\':
			n++
		case '"':
			return text[1:n], n + 1
		}
	}
	return text[1:], len(text)
}
