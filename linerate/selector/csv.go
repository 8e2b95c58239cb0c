package selector

import (
	"bytes"
	"errors"
	"strings"
)

// A column is the picker of csv:NAME and csv:N. It finds nothing until its
// Table has read the header.
type column struct {
	name      string
	index     int // from 0
	separator separator
}

func parseColumn(name string) (picker, error) {
	name = strings.TrimSpace(name)
	if name == "" {
		return nil, errors.New("give a column's name or number, as in csv:user or csv:2")
	}
	return &column{name: name}, nil
}

// IsColumn reports whether s, or a part of it, is csv:NAME or csv:N, and so needs a [Table].
func (s *Selector) IsColumn() bool {
	for _, part := range s.parts() {
		if _, ok := part.picker.(*column); ok {
			return true
		}
	}
	return false
}

func (c *column) pick(row []byte, buf *buffer) ([]byte, bool) {
	if c.separator == 0 {
		return nil, false
	}
	for range c.index {
		end, _ := c.separator.cellEnd(row)
		if end == len(row) {
			return nil, false
		}
		row = row[end+1:]
	}
	end, quoted := c.separator.cellEnd(row)
	if quoted {
		return unquote(row[:end], buf), true
	}
	return row[:end], true
}

// A separator is the byte between cells. Its methods read CSV as RFC 4180 has
// it, and also as people type it: spaces may stand before an opening quote, and
// a quote elsewhere in a cell is plain text. Between tabs, where many programs
// quote nothing, so is a quote that pairs with none. They stand in for
// encoding/csv, which copies every cell of every row.
type separator byte

// cellEnd returns the length of the cell that row starts with.
func (s separator) cellEnd(row []byte) (end int, quoted bool) {
	if open := s.openingQuote(row); open >= 0 {
		closing := closingQuote(row[open+1:])
		switch {
		case closing >= 0 && (s != '\t' || s.endsCell(row[open+closing+2:])):
			end, quoted = open+1+closing, true
		case s != '\t':
			return len(row), true
		}
	}
	if n := bytes.IndexByte(row[end:], byte(s)); n >= 0 {
		return end + n, quoted
	}
	return len(row), quoted
}

// endsCell reports whether only padding stands before the end of the cell.
func (s separator) endsCell(text []byte) bool {
	text = bytes.TrimLeft(text, " \r\n")
	return len(text) == 0 || text[0] == byte(s) || s == ' '
}

// openingQuote returns the index of the quote that opens the first cell, or -1.
func (s separator) openingQuote(row []byte) int {
	for i, c := range row {
		if c == '"' {
			return i
		}
		if c != ' ' || s == ' ' {
			break
		}
	}
	return -1
}

// closingQuote returns the index of the first quote that is not doubled, or -1.
func closingQuote(text []byte) int {
	for i := 0; ; i += len(`""`) {
		n := bytes.IndexByte(text[i:], '"')
		if n < 0 {
			return -1
		}
		i += n
		if i+1 == len(text) || text[i+1] != '"' {
			return i
		}
	}
}

// unquote returns the value of a quoted cell. A line break in it is LF however
// the file was saved. A cell with text after its closing quote stays as it is.
func unquote(cell []byte, buf *buffer) []byte {
	inner := cell[bytes.IndexByte(cell, '"')+1:]
	end := closingQuote(inner)
	if end < 0 || len(bytes.TrimRight(inner, " ")) != end+1 {
		return cell
	}
	inner = inner[:end]
	if bytes.IndexByte(inner, '"') < 0 && bytes.IndexByte(inner, '\r') < 0 {
		return inner
	}
	value := buf.empty()
	for i := 0; i < len(inner); i++ {
		if inner[i] == '"' || bytes.HasPrefix(inner[i:], []byte("\r\n")) {
			i++
		}
		value = append(value, inner[i])
	}
	return buf.keep(value)
}

// cells returns the values in a row.
func (s separator) cells(row []byte) (values []string) {
	first := column{separator: s}
	for {
		value, _ := first.pick(row, nil)
		values = append(values, string(value))
		end, _ := s.cellEnd(row)
		if end == len(row) {
			return values
		}
		row = row[end+1:]
	}
}
