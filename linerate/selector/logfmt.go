package selector

import (
	"bytes"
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
	for {
		equals := bytes.IndexByte(line, '=')
		if equals < 0 {
			return nil, false
		}
		value, n := logfmtValue(line[equals+1:])
		if word := equals - len(name); (word == 0 || word > 0 && isBlank(line[word-1])) && string(line[word:equals]) == string(name) {
			return value, true
		}
		line = line[equals+1+n:]
	}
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
	for n = 1; ; n++ {
		quote := bytes.IndexByte(text[n:], '"')
		if quote < 0 {
			return text[1:], len(text)
		}
		n += quote
		backslashes := 0
		for text[n-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return text[1:n], n + 1
		}
	}
}
