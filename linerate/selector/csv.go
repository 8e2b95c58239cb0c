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
// a quote elsewhere in a cell is plain text. They stand in for encoding/csv,
// which copies every cell of every row.
type separator byte

// cellEnd returns the length of the cell that row starts with.
func (s separator) cellEnd(row []byte) (end int, quoted bool) {
	if open := s.openingQuote(row); open >= 0 {
		quoted = true
		closing := closingQuote(row[open+1:])
		if closing < 0 {
			return len(row), true
		}
		end = open + 1 + closing
	}
	if n := bytes.IndexByte(row[end:], byte(s)); n >= 0 {
		return end + n, quoted
	}
	return len(row), quoted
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

var errStrayQuote = errors.New(`a quote that opens a cell is not closed at the cell's end; inside quotes, write "" for "`)

// endsInQuotes reports whether a line ends inside a quoted cell, given whether
// it starts inside one.
func (s separator) endsInQuotes(line []byte, inQuotes bool) (bool, error) {
	if inQuotes {
		closing := closingQuote(line)
		if closing < 0 {
			return true, nil
		}
		// Text after this quote shows that it opens another cell, and that
		// the lines so far were rows of their own.
		line = line[closing+1:]
		if rest := bytes.TrimLeft(line, " \r\n"); len(rest) > 0 && rest[0] != byte(s) && s != ' ' {
			return false, errStrayQuote
		}
	}
	// From here on, line starts with a cell or with what follows a quote.
	for atCell := !inQuotes; ; atCell = false {
		quote := bytes.IndexByte(line, '"')
		if quote < 0 {
			return false, nil
		}
		before := quote
		for before > 0 && line[before-1] == ' ' && s != ' ' {
			before--
		}
		opens := before == 0 && atCell || before > 0 && line[before-1] == byte(s)
		line = line[quote+1:]
		if opens {
			closing := closingQuote(line)
			if closing < 0 {
				return true, nil
			}
			line = line[closing+1:]
		}
	}
}
