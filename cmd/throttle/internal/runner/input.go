package runner

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/shaper"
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
	errTooLong = cli.Failed(errors.New("it is longer than 64 MiB")).Hint("put each long text in a file, and list the files' names")
	errNUL     = cli.Failed(errors.New("it has a NUL byte, which an argument cannot hold")).Hint("if lines end in NUL, add -z")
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
			r.fail(r.count, errNUL)
		default:
			return bytes.TrimLeft(bytes.TrimRight(line, "\r\n"), "\ufeff"), true
		}
	}
	if err := r.scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
		r.fail(r.count+1, errTooLong)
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

// Open reads the header of in, if it is a table, and the files of Config.Done and Config.Failed.
func (r *Runner) Open(in io.Reader) (err error) {
	f := format{r.config.Null, r.config.Table}
	r.input, r.again = newLineReader(in, f), reopen(in)
	var header []byte
	if f.table != nil {
		// Without a header there are no rows, and no way to read those of the files.
		if header, err = r.input.readHeader(); header == nil {
			return err
		}
	}
	if r.done, err = openJournal(r.config.Done, f, nil); err != nil {
		return fmt.Errorf("--resume: %w", err)
	}
	if r.failed, err = openJournal(r.config.Failed, f, header); err != nil {
		return fmt.Errorf("--failed: %w", err)
	}
	return nil
}

func reopen(in io.Reader) *io.SectionReader {
	file, ok := in.(*os.File)
	if !ok {
		return nil
	}
	info, statErr := file.Stat()
	offset, seekErr := file.Seek(0, io.SeekCurrent)
	if statErr != nil || seekErr != nil || !info.Mode().IsRegular() {
		return nil
	}
	return io.NewSectionReader(file, offset, math.MaxInt64-offset)
}

// CountLines returns how many lines there are to run, or 0 if the input is no
// regular file. It is for once, between Open and Run.
func (r *Runner) CountLines() (count int64) {
	if r.again == nil {
		return 0
	}
	done := r.done.copy()
	lines := newLineReader(r.again, r.input.format)
	for range r.input.count { // the header
		lines.scan()
	}
	for line := lines.next(); line != nil; line = lines.next() {
		if !done.take(line) {
			count++
		}
	}
	return count
}

// read schedules each line that an earlier run has not done.
func (r *Runner) read() (err error) {
	var index int64
	for line := r.input.next(); line != nil; line = r.input.next() {
		if r.done.take(line) {
			r.update(func() { r.counts.Skipped++ })
			continue
		}
		// As in a pipe, a line's ending counts toward a byte rate.
		t := &task{number: r.input.number, index: index, cost: shaper.Cost{Units: 1, Bytes: int64(len(line)) + 1}}
		index++
		if r.config.Cost != nil {
			if t.cost.Tokens, err = r.config.Cost(line); err != nil {
				return fmt.Errorf("line %d: --cost: %w", t.number, err)
			}
		}
		r.update(func() { r.counts.Left++ })
		if r.ctx.Err() == nil { // after a stop, lines are only counted
			t.text = bytes.Clone(line)
			r.admit(t)
		}
	}
	r.update(func() { r.counts.ReadAll = r.input.err == nil })
	return r.input.err
}

// admit queues a line, or fails it at once if it makes no command line.
func (r *Runner) admit(t *task) {
	if !r.schedule.reserve(t) {
		return
	}
	r.update(func() { r.received = r.received.Plus(t.cost) })
	if _, err := r.config.Command.arguments(t.text); err != nil {
		r.update(func() { r.started = r.started.Plus(t.cost) })
		r.finish(result{task: t, failure: err})
		return
	}
	var key []byte
	if r.config.Key != nil {
		key = r.config.Key(t.text)
	}
	r.schedule.add(t, key)
}

// awaitCount lets the reader count the lines that a stop has left. A file is read
// to its end. Any other input may be endless, and gets only a moment.
func (r *Runner) awaitCount(read <-chan struct{}) {
	var timeout <-chan time.Time
	if r.again == nil {
		timeout = time.After(100 * time.Millisecond)
	}
	select {
	case <-read:
	case <-timeout:
	}
}
