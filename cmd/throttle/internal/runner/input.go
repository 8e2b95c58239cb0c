package runner

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/throttle/throttle/linerate/selector"
)

// maxLine is the longest line or row, in bytes.
const maxLine = 64 << 20

// A header is looked for in the first headerLines, or in fewer if the input
// pauses, and then in the first maxHeaderLines.
const (
	headerLines    = 50
	maxHeaderLines = 1000
)

// The ways in which an input is not lines.
var (
	ErrTooLong = errors.New("it is longer than 64 MiB")
	ErrNUL     = errors.New("it has a NUL byte, which an argument cannot hold")
)

// A format says how an input, and so its journals, are cut into lines.
type format struct {
	null  bool
	table *selector.Table // if not nil, a "line" is a row, which may have line breaks in quotes
}

// A lineReader yields the lines that are worth a command: no blank ones, and
// without their ending or a byte-order mark. Lines that end in NUL are file
// names, in which every byte counts, so of those only the empty ones are left out.
type lineReader struct {
	format
	scanner  *bufio.Scanner
	searched int  // bytes of the next line that have no ending
	paused   bool // nothing is at hand after the last line
	afterCR  bool
	pending  [][]byte // read ahead, in search of the header or of a closing quote
	count    int64    // of the lines that scan has returned

	number int64 // of the last line, or of the first line of the last row
	err    error
}

func newLineReader(in io.Reader, f format) *lineReader {
	r := &lineReader{format: f, scanner: bufio.NewScanner(in)}
	r.scanner.Buffer(make([]byte, len(block{})), maxLine+1)
	r.scanner.Split(r.split)
	return r
}

// split cuts after the first line ending: NUL, or else LF or CR.
func (r *lineReader) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	endings := "\n\r"
	if r.null {
		endings = "\x00"
	}
	if end := bytes.IndexAny(data[r.searched:], endings); end >= 0 {
		advance = r.searched + end + 1
	} else if atEOF && len(data) > 0 {
		advance = len(data)
	} else {
		r.searched = len(data)
		return 0, nil, nil
	}
	r.searched = 0
	r.paused = len(data)-advance <= len("\n")
	return advance, data[:advance], nil
}

// scan returns the next line, blank or not. It is valid until the next call.
func (r *lineReader) scan() (line []byte, ok bool) {
	if len(r.pending) > 0 {
		line, r.pending = r.pending[0], r.pending[1:]
		r.count++
		return line, true
	}
	for r.err == nil && r.scanner.Scan() {
		line := r.scanner.Bytes()
		secondHalfOfCRLF := r.afterCR && string(line) == "\n"
		r.afterCR = !r.null && line[len(line)-1] == '\r'
		if secondHalfOfCRLF {
			continue
		}
		r.count++
		switch {
		case r.null:
			return bytes.TrimSuffix(line, []byte{0}), true
		case r.count == 1 && selector.CheckText(line) != nil:
			r.err = selector.CheckText(line)
		case bytes.IndexByte(line, 0) >= 0:
			r.fail(r.count, ErrNUL)
		default:
			return bytes.TrimLeft(bytes.TrimRight(line, "\r\n"), "\ufeff"), true
		}
	}
	if err := r.scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
		r.fail(r.count+1, ErrTooLong)
	} else if r.err == nil {
		r.err = err
	}
	return nil, false
}

func (r *lineReader) fail(number int64, err error) {
	if r.err == nil {
		r.err = fmt.Errorf("line %d: %w", number, err)
	}
}

// next returns a line that is valid until the next call, or nil at the end or on an error.
func (r *lineReader) next() []byte {
	for line, ok := r.scan(); ok; line, ok = r.scan() {
		r.number = r.count
		if r.table != nil {
			if line = r.restOfRow(line); line == nil {
				return nil
			}
		}
		if !r.isBlank(line) {
			return line
		}
	}
	return nil
}

func (r *lineReader) isBlank(line []byte) bool {
	return len(line) == 0 || !r.null && len(bytes.TrimSpace(line)) == 0 || r.table != nil && r.table.IsEmpty(line)
}

// restOfRow returns the row that starts with line, or nil on an error. Its line breaks are LF.
func (r *lineReader) restOfRow(line []byte) []byte {
	var text []byte
	for more := true; ; line, more = r.scan() {
		if more {
			text = append(append(text, line...), '\n')
		}
		size, err := r.table.RowSize(text, !more || len(text) > maxLine)
		if err != nil {
			r.fail(r.number, err)
			return nil
		}
		if size > 0 {
			r.unscan(text[size:])
			return text[:size-1]
		}
	}
}

// unscan has scan return the lines of text again.
func (r *lineReader) unscan(text []byte) {
	var lines [][]byte
	for line := range bytes.Lines(text) {
		lines = append(lines, line[:len(line)-1])
	}
	if lines != nil {
		r.pending = append(lines, r.pending...)
		r.count -= int64(len(lines))
	}
}

// readHeader has the table find its header, and returns that with the lines
// above it. It returns nothing if the input has no rows.
func (r *lineReader) readHeader() ([]byte, error) {
	var text []byte
	for {
		line, more := r.scan()
		if more {
			text = append(append(text, line...), '\n')
		}
		lastChance := !more || r.count == maxHeaderLines || len(text) > maxLine
		if !lastChance && r.count != headerLines && (r.count > headerLines || !r.paused) {
			continue
		}
		end, err := r.table.ReadHeader(text)
		switch {
		case end > 0:
			r.unscan(text[end:])
			return text[:end], nil
		case lastChance && (r.err != nil || err != nil || !more):
			return nil, errors.Join(r.err, err)
		case lastChance:
			return nil, fmt.Errorf("the first %d lines have no header", r.count)
		}
	}
}
