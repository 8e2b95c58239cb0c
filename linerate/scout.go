package linerate

import (
	"bytes"
	"io"
	"os"
)

const (
	// scoutSize keeps the scout busy for much longer than it takes to wake.
	scoutSize = 1 << 20
	// headroom is the part of its buffer that is left for an unfinished line.
	headroom = 16 << 10
)

// A scout reads the next window of a regular file, and finds its lines, on
// another core while those of this window are judged. It reads at an offset and
// leaves the file's own where it is, so nothing is lost if its window is never used.
type scout struct {
	file      *os.File
	buf       []byte
	delimiter byte
	ends      []int32  // of the lines that it read
	done      chan int // how much it read; nil unless it is out
}

func (s *scout) send() {
	offset, err := s.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return
	}
	if len(s.buf) < headroom+scoutSize {
		s.buf = make([]byte, headroom+scoutSize)
	}
	done := make(chan int, 1)
	s.done = done
	go func() {
		n, _ := s.file.ReadAt(s.buf[headroom:headroom+scoutSize], offset) // a plain read will meet any error
		s.findLines(s.buf[headroom : headroom+n])
		done <- n
	}()
}

func (s *scout) findLines(data []byte) {
	ends := s.ends[:0]
	for end := 0; ; {
		size := bytes.IndexByte(data[end:], s.delimiter) + 1
		if size == 0 {
			break
		}
		end += size
		ends = append(ends, int32(end))
	}
	s.ends = ends
}

// recall waits for the scout, if it is out, and returns how much it read.
func (s *scout) recall() (n int) {
	if s != nil && s.done != nil {
		n, s.done = <-s.done, nil
	}
	return n
}

// takeScouted extends the window by trading buffers with the scout, if it can.
func (in *input) takeScouted() bool {
	n, kept := in.scout.recall(), in.bytes(in.start, in.end)
	if n == 0 || len(kept) > headroom {
		return false
	}
	if _, err := in.scout.file.Seek(int64(n), io.SeekCurrent); err != nil {
		return false
	}
	copy(in.scout.buf[headroom-len(kept):], kept)
	in.buf, in.scout.buf = in.scout.buf, in.buf
	in.ends, in.scout.ends = in.scout.ends, in.ends
	in.base, in.end = in.end-headroom, in.end+int64(n)
	in.taken = in.end
	return true
}
