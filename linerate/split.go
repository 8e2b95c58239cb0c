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
	role  role
}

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

func (l *lineSplitter) split(data []byte, why event) (cut, error) {
	from := l.searched
	l.searched = 0
	if size := lineSize(data[from:], l.delimiter); size > 0 {
		return cut{size: from + size, lines: 1}, nil
	}
	if why == ending || int64(len(data)) > l.maxLine {
		return cut{size: len(data), lines: 1}, nil
	}
	l.searched = len(data)
	return cut{}, nil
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
		line, _ := r.lines.split(rest, why) // never fails
		if line.size == 0 {
			break
		}
		if r.starts(rest[:line.size]) {
			done := r.record
			if r.record = line; done.size > 0 {
				return done, nil
			}
			continue
		}
		r.record.size += line.size
		r.record.lines++
	}
	if r.record.size == 0 || why == arrival && int64(r.record.size) <= r.lines.maxLine {
		return cut{}, nil
	}
	done := r.record
	if r.record = (cut{role: continuing}); why == silence && done.role == counted {
		done.role = unfinished
	}
	return done, nil
}
