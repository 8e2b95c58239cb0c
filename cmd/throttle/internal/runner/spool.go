package runner

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"
)

// A block holds as much as a pipe does.
type block [64 << 10]byte

var blocks = sync.Pool{New: func() any { return new(block) }}

// spoolMemory is how much waiting output is kept in memory.
const spoolMemory = 8 << 20

// A spool holds the output that waits, of all commands: in memory, and past
// spoolMemory in one temporary file. Blocks of the file are used again, so it is
// no larger than the most that has waited at once.
type spool struct {
	mu     sync.Mutex
	memory int
	file   *os.File
	size   int64
	free   []int64 // offsets of blocks
}

// A chunk is up to a block of output.
type chunk struct {
	data   []byte // nil if it is in the file
	offset int64
	size   int
}

// A SpoolError says that output could not wait in the temporary folder.
type SpoolError struct{ Err error }

func (e *SpoolError) Error() string { return fmt.Sprint("cannot hold a command's output: ", e.Err) }
func (e *SpoolError) Unwrap() error { return e.Err }

func (s *spool) put(data []byte) (c chunk, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.size = len(data)
	if s.memory+len(data) <= spoolMemory {
		s.memory += len(data)
		c.data = bytes.Clone(data)
		return c, nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "throttle-run-"); err != nil {
			return c, &SpoolError{err}
		}
		os.Remove(s.file.Name()) // where an open file can go, a kill then leaves nothing behind
	}
	if len(s.free) == 0 {
		s.free = append(s.free, s.size)
		s.size += int64(len(block{}))
	}
	last := len(s.free) - 1
	c.offset = s.free[last]
	if _, err := s.file.WriteAt(data, c.offset); err != nil {
		return c, &SpoolError{err}
	}
	s.free = s.free[:last]
	return c, nil
}

func (s *spool) copyTo(w io.Writer, c chunk) error {
	if c.data == nil {
		buf := blocks.Get().(*block)
		defer blocks.Put(buf)
		c.data = buf[:c.size]
		if _, err := s.file.ReadAt(c.data, c.offset); err != nil {
			return &SpoolError{err}
		}
	}
	_, err := w.Write(c.data)
	return err
}

func (s *spool) release(chunks []chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range chunks {
		if c.data == nil {
			s.free = append(s.free, c.offset)
		}
		s.memory -= len(c.data)
	}
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}
