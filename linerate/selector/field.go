package selector

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"strconv"
	"strings"
)

func parseField(number, separator string) (picker, error) {
	n, err := strconv.Atoi(strings.TrimSpace(number))
	if err != nil || n < 1 {
		return nil, errors.New("fields are numbered from 1, as in field:1; the whole line is spelt line")
	}
	if separator == "" || separator == " " {
		return blankField(n), nil
	}
	return separatedField{n, []byte(strings.ReplaceAll(separator, `\t`, "\t"))}, nil
}

// A blankField is the number of a field among runs of spaces and tabs.
type blankField int

func (f blankField) pick(text []byte, _ *buffer) ([]byte, bool) {
	onward, n := f.find(text)
	return onward[:n], n > 0
}

// find returns the text from the field on, and the field's length. It reads no
// further than the field, which is usually near the start of a long line.
func (f blankField) find(text []byte) (onward []byte, n int) {
	start, end := 0, 0
	for range f {
		for start = end; start < len(text) && isBlank(text[start]); {
			start++
		}
		for end = skipPrinting(text, start); end < len(text) && (text[end] > ' ' || !isBlank(text[end]) && text[end] != '\n'); {
			end++
		}
		if start == end {
			return nil, 0
		}
	}
	if end < len(text) && text[end] == '\n' && text[end-1] == '\r' {
		end--
	}
	return text[start:], end - start
}

// skipPrinting passes over bytes that are above the space, eight at a time. It
// may stop early. That saves a sixteenth of the time of --key field:1, which
// has little to spare above twice gawk's speed.
func skipPrinting(text []byte, i int) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080 // the lowest and the highest bit of each byte
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[i:])
		if low := (word - ones*(' '+1)) &^ word & tops; low != 0 {
			return i + bits.TrailingZeros64(low)/8
		}
	}
	return i
}

type separatedField struct {
	number    int
	separator []byte
}

func (f separatedField) pick(text []byte, _ *buffer) ([]byte, bool) {
	line, _, _ := cutLine(text)
	var field []byte
	more := len(line) > 0
	for range f.number {
		if !more {
			return nil, false
		}
		field, line, more = bytes.Cut(line, f.separator)
	}
	return field, true
}
