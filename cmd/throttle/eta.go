package main

import (
	"bytes"
	"io"
	"os"
	"time"

	"github.com/throttle/throttle/shaper"
)

// A file's lines are counted in up to this many blocks. A larger file's are
// estimated from blocks spread evenly over it, so that the start is not delayed.
const (
	countedBlocks = 128
	countedBlock  = 64 << 10
)

// linesIn counts the lines in size bytes of a file, from offset on.
func linesIn(file io.ReaderAt, offset, size int64, delimiter byte) int64 {
	block := make([]byte, countedBlock)
	stride := max(countedBlock, size/countedBlocks)
	var lines, seen int64
	for at := int64(0); at < size; at += stride {
		n, _ := file.ReadAt(block, offset+at) // the pipe will meet any error
		lines += int64(bytes.Count(block[:n], []byte{delimiter}))
		seen += int64(n)
	}
	if seen > 0 && seen < size {
		lines = int64(float64(lines) * float64(size) / float64(seen))
	}
	if n, _ := file.ReadAt(block[:1], offset+size-1); size > 0 && n == 1 && block[0] != delimiter {
		lines++
	}
	return lines
}

// measureInputs returns the size of the inputs, and with countLines also their
// lines. It returns zero unless all of them are regular files.
func measureInputs(paths []string, countLines bool, delimiter byte) (total shaper.Cost) {
	inputs, _ := checkInputs(paths) // the caller has reported any error
	for i, in := range inputs {
		if in.info == nil || !in.info.Mode().IsRegular() {
			return shaper.Cost{}
		}
		file := os.Stdin
		if paths[i] != "-" {
			var err error
			if file, err = os.Open(paths[i]); err != nil {
				return shaper.Cost{}
			}
		}
		offset, _ := file.Seek(0, io.SeekCurrent)
		size := max(0, in.info.Size()-offset)
		total.Bytes += size
		if countLines {
			total.Units += linesIn(file, offset, size, delimiter)
		}
		if file != os.Stdin {
			_ = file.Close() // it was only read
		}
	}
	return total
}

// leastTimeLeft is how long the limits will take to let the rest of size out.
// A measure that size lacks is scaled from the progress in the other.
func leastTimeLeft(s shaper.Stats, size shaper.Cost) time.Duration {
	measure := measureOf(size)
	limits := s.Limits
	if s.Keys > 0 {
		limits = s.Total // nobody knows how many keys are to come
	}
	var seconds float64
	for _, l := range limits {
		done := s.Forwarded.In(l.Measure)
		if l.IsUnlimited() || done == 0 {
			continue
		}
		all := float64(size.In(l.Measure))
		if all == 0 {
			all = float64(done) * float64(size.In(measure)) / float64(max(1, s.Forwarded.In(measure)))
		}
		waiting := all - float64(done) - float64(creditLeft(l, done))
		seconds = max(seconds, waiting/float64(l.Count)*l.Period.Seconds())
	}
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(seconds, century.Seconds()) * float64(time.Second))
}

// creditLeft is how much a limit would pass at once, after passing done under backlog.
func creditLeft(l shaper.Limit, done int64) int64 {
	switch l.Algorithm {
	case shaper.LeakyBucket:
		return 0
	case shaper.TokenBucket:
		return max(0, l.Burst-done)
	}
	return (l.Count - done%l.Count) % l.Count
}

// measureOf is the measure in which progress through size is shown.
func measureOf(size shaper.Cost) shaper.Measure {
	if size.Units > 0 {
		return shaper.Units
	}
	return shaper.Bytes
}
