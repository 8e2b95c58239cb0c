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

	"github.com/throttle/throttle/shaper"
)

// MaxLine is the longest line, in bytes. Linux passes no longer argument.
const MaxLine = 128<<10 - 1

// The ways in which an input is not lines.
var (
	ErrTooLong = errors.New("it is longer than an argument can be (128 KiB)")
	ErrNUL     = errors.New("it has a NUL byte, which an argument cannot hold")
	ErrUTF16   = errors.New("the text is UTF-16")
)

// A lineReader yields the lines that are worth a command: no blank ones, and
// without their ending or a byte-order mark. Lines that end in NUL are file
// names, in which every byte counts, so of those only the empty ones are left out.
type lineReader struct {
	scanner *bufio.Scanner
	null    bool
	afterCR bool
	number  int64 // of the last line
	err     error
}

func newLineReader(in io.Reader, null bool) *lineReader {
	r := &lineReader{scanner: bufio.NewScanner(in), null: null}
	r.scanner.Buffer(nil, MaxLine+1)
	r.scanner.Split(r.split)
	return r
}

// split cuts after the first line ending: NUL, or else LF or CR.
func (r *lineReader) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	endings := "\n\r"
	if r.null {
		endings = "\x00"
	}
	if end := bytes.IndexAny(data, endings); end >= 0 {
		return end + 1, data[:end+1], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// next returns a line that is valid until the next call, or nil at the end or on an error.
func (r *lineReader) next() []byte {
	for r.scanner.Scan() {
		line := r.scanner.Bytes()
		secondHalfOfCRLF := r.afterCR && string(line) == "\n"
		r.afterCR = !r.null && line[len(line)-1] == '\r'
		if secondHalfOfCRLF {
			continue
		}
		r.number++
		line, err := r.trim(line)
		if err != nil {
			r.err = fmt.Errorf("line %d: %w", r.number, err)
			return nil
		}
		if len(line) > 0 {
			return line
		}
	}
	r.err = r.scanner.Err()
	if errors.Is(r.err, bufio.ErrTooLong) {
		r.err = fmt.Errorf("line %d: %w", r.number+1, ErrTooLong)
	}
	return nil
}

// trim returns nothing for a line that is to be left out.
func (r *lineReader) trim(line []byte) ([]byte, error) {
	if r.null {
		return bytes.TrimSuffix(line, []byte{0}), nil
	}
	line = bytes.TrimLeft(bytes.TrimRight(line, "\r\n"), "\ufeff")
	switch {
	case r.number == 1 && (bytes.HasPrefix(line, []byte("\xff\xfe")) || bytes.HasPrefix(line, []byte("\xfe\xff"))):
		return nil, ErrUTF16
	case bytes.IndexByte(line, 0) >= 0:
		return nil, ErrNUL
	case len(bytes.TrimSpace(line)) == 0:
		return nil, nil
	}
	return line, nil
}

// read sends a task for each line that the journal does not have.
func (r *Runner) read(in io.Reader) error {
	lines := newLineReader(in, r.config.Null)
	for line := lines.next(); line != nil; line = lines.next() {
		if r.journal.skip(line) {
			r.update(func() { r.counts.Skipped++ })
			continue
		}
		// As in a pipe, a line's ending counts toward a byte rate.
		t := &task{text: bytes.Clone(line), number: lines.number, cost: shaper.Cost{Units: 1, Bytes: int64(len(line)) + 1}}
		if r.config.Cost != nil {
			var err error
			if t.cost.Tokens, err = r.config.Cost(line); err != nil {
				return fmt.Errorf("line %d: --cost: %w", t.number, err)
			}
		}
		r.update(func() { r.counts.Left++; r.received = r.received.Plus(t.cost) })
		var key []byte
		if r.config.Key != nil {
			key = r.config.Key(line)
		}
		r.schedule.add(t, key)
	}
	r.update(func() { r.counts.ReadAll = lines.err == nil })
	return lines.err
}

// awaitCount lets the reader count the lines that a stop has left. A file is read
// to its end. Any other input may be endless, and gets only a moment.
func awaitCount(read <-chan error, in io.Reader) {
	var timeout <-chan time.Time
	if !isRegularFile(in) {
		timeout = time.After(100 * time.Millisecond)
	}
	select {
	case <-read:
	case <-timeout:
	}
}

func isRegularFile(in io.Reader) bool {
	file, ok := in.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// CountLines returns how many commands [Runner.Run] would run for in, without
// moving its offset, or 0 if it is no regular file.
func CountLines(in *os.File, null bool, journal *Journal) (count int64) {
	offset, err := in.Seek(0, io.SeekCurrent)
	if err != nil || !isRegularFile(in) {
		return 0
	}
	journal = journal.copy()
	lines := newLineReader(io.NewSectionReader(in, offset, math.MaxInt64-offset), null)
	for line := lines.next(); line != nil; line = lines.next() {
		if !journal.skip(line) {
			count++
		}
	}
	return count
}
