package selector

import (
	"bytes"
	"errors"
)

var (
	errStrayQuote = errors.New(`a quote that opens a cell is not closed at the cell's end; inside quotes, write "" for "`)
	errOpenQuote  = errors.New("a quoted cell starts in this row and is never closed")
)

// maxQuotedBetweenTabs is how far a quote between tabs may be from its pair.
const maxQuotedBetweenTabs = 1 << 20

// A rowScanner finds the end of a row: the first line end that leaves no quote
// open. It remembers how far it has read, so that a long row is read only once.
type rowScanner struct {
	separator           separator
	lineStart, searched int // lineStart is zero unless a quote is open there
}

func (r *rowScanner) size(data []byte, atEnd bool) (size int, err error) {
	size, err = r.scan(data, atEnd)
	if r.separator == '\t' && (err != nil || size == 0 && r.lineStart > maxQuotedBetweenTabs) {
		_, rest, _ := cutLine(data)
		size, err = len(data)-len(rest), nil
	}
	if size > 0 || err != nil {
		r.lineStart, r.searched = 0, 0
	}
	return size, err
}

func (r *rowScanner) scan(data []byte, atEnd bool) (size int, err error) {
	for {
		end := len(data)
		if n := bytes.IndexByte(data[r.searched:], '\n'); n >= 0 {
			end = r.searched + n + 1
		} else if !atEnd {
			r.searched = end
			return 0, nil
		}
		inQuotes, err := r.separator.endsInQuotes(data[r.lineStart:end], r.lineStart > 0)
		switch {
		case err != nil:
			return 0, err
		case !inQuotes:
			return end, nil
		case end == len(data) && atEnd:
			return 0, errOpenQuote
		}
		r.lineStart, r.searched = end, end
	}
}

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
		if !s.endsCell(line) {
			return false, errStrayQuote
		}
	}
	// Most lines have no quote, and need not be cut into cells.
	for more := bytes.IndexByte(line, '"') >= 0; more; _, line, more = bytes.Cut(line, []byte{byte(s)}) {
		if open := s.openingQuote(line); open >= 0 {
			closing := closingQuote(line[open+1:])
			if closing < 0 {
				return true, nil
			}
			line = line[open+closing+2:]
		}
	}
	return false, nil
}
