package linerate

import (
	"time"

	"github.com/throttle/throttle/linerate/internal/stream"
)

// A cut is the next unit of the input. With more than four fields it would not
// stay in registers, and lines with keys would take a tenth longer.
type cut struct {
	size  int // zero if more input is needed
	lines int64
	free  bool // as in a [unit]
	part  recordPart
}

// A recordPart says which part of a record a unit is, if silence has divided it.
type recordPart uint8

const (
	wholeRecord recordPart = iota
	firstLinesOfRecord
	lateLinesOfRecord
)

// A splitFunc finds the unit at the start of data, which is not empty. Until it
// has found one, it is shown the same data and more, so it may remember how far it
// has searched. A unit that is over [Config.MaxLine] may be cut anywhere past that.
type splitFunc func(data []byte, why event) (cut, error)

// splitEvery cuts pieces of a size. Only the last may be shorter.
func splitEvery(size int64) splitFunc {
	return func(data []byte, why event) (cut, error) {
		if int64(len(data)) < size && why != ending {
			return cut{}, nil
		}
		return cut{size: int(min(size, int64(len(data))))}, nil
	}
}

// splitBytes makes units of raw bytes that are to be queued: a millisecond's
// worth each, so that even a short queue holds several.
func splitBytes(e *engine) splitFunc {
	var size int64 // zero until the limits are read, which is once for each read of the input
	return func(data []byte, _ event) (cut, error) {
		if size == 0 {
			size = stream.ReadSize
			for _, l := range e.Stats().Limits {
				if !l.IsUnlimited() {
					size = min(size, bytesWithin(l, time.Millisecond))
				}
			}
		}
		piece := cut{size: min(int(size), len(data))}
		if piece.size == len(data) {
			size = 0
		}
		return piece, nil
	}
}

// A lineSplitter cuts lines.
type lineSplitter struct {
	delimiter byte
	maxLine   int64
	searched  int // so much of the line has no delimiter
}

// next is the size of the first line of data, or zero if more is needed.
func (l *lineSplitter) next(data []byte, why event) (size int) {
	from := l.searched
	l.searched = 0
	if size = lineSize(data[from:], l.delimiter); size > 0 {
		return from + size
	}
	if why == ending || int64(len(data)) > l.maxLine {
		return len(data)
	}
	l.searched = len(data)
	return 0
}

func (l *lineSplitter) split(data []byte, why event) (cut, error) {
	return cut{size: l.next(data, why), lines: 1}, nil
}

// A recordSplitter cuts records: the lines from one that starts a record to the
// next. After silence it lets go of what has come, and later lines continue that.
type recordSplitter struct {
	lines  lineSplitter
	starts func(line []byte) bool
	record cut // as far as it has come
}

func (r *recordSplitter) split(data []byte, why event) (cut, error) {
	for int64(r.record.size) <= r.lines.maxLine {
		rest := data[r.record.size:]
		size := r.lines.next(rest, why)
		if size == 0 {
			break
		}
		if r.starts(rest[:size]) {
			done := r.record
			if r.record = (cut{size: size, lines: 1}); done.size > 0 {
				return done, nil
			}
			continue
		}
		r.record.size += size
		r.record.lines++
	}
	if r.record.size == 0 || why == arrival && int64(r.record.size) <= r.lines.maxLine {
		return cut{}, nil
	}
	done := r.record
	if r.record = (cut{part: lateLinesOfRecord}); why == silence && done.part == wholeRecord {
		done.part = firstLinesOfRecord
	}
	return done, nil
}

// splitRows adds to the splitter of a table what a splitFunc owes.
func splitRows(rows *rowSplitter, maxLine int64) splitFunc {
	return func(data []byte, why event) (cut, error) {
		size, free, err := rows.split(data, why)
		if size == 0 && int64(len(data)) > maxLine {
			size, free = len(data), false
		}
		return cut{size: size, lines: countLines(data[:size], '\n'), free: free}, err
	}
}
