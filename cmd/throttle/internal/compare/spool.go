package compare

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/throttle/throttle/shaper"
)

// spoolMemory is how much of a spool stays in memory: about a million units.
const spoolMemory = 8 << 20

// A spool stores a trace, at about ten bytes a unit, so that the algorithms can
// run one after another. Together they would hold five queues and key tables.
// A long trace goes to a temporary file.
type spool struct {
	file     *os.File
	fileSize int64
	buffer   []byte // follows what is in the file
	last     time.Duration
	err      error
}

// A unit is stored as these varints.
const (
	fieldGap = iota // since the unit before
	fieldBytes
	fieldKey
	fieldClass
	fieldExempt
	fieldCount
)

func (s *spool) add(u Unit) {
	fields := [fieldCount]int64{
		fieldGap: int64(u.arrived - s.last), fieldBytes: u.Cost.Bytes,
		fieldKey: int64(u.Key), fieldClass: int64(u.Class),
	}
	if u.Exempt {
		fields[fieldExempt] = 1
	}
	s.last = u.arrived
	for _, field := range fields {
		s.buffer = binary.AppendVarint(s.buffer, field)
	}
	if len(s.buffer) >= spoolMemory {
		if s.err == nil {
			s.err = s.spill()
		}
		s.buffer = s.buffer[:0]
	}
}

func (s *spool) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "throttle-compare-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // so that a signal leaves nothing; Windows waits for close
	}
	n, err := s.file.Write(s.buffer)
	s.fileSize += int64(n)
	return err
}

// each passes every unit to visit.
func (s *spool) each(visit func(Unit)) error {
	if s.err != nil {
		return fmt.Errorf("a long trace needs a temporary file (set TMPDIR to choose where): %w", s.err)
	}
	var stored io.Reader = bytes.NewReader(s.buffer)
	if s.file != nil {
		stored = io.MultiReader(io.NewSectionReader(s.file, 0, s.fileSize), stored)
	}
	r := bufio.NewReaderSize(stored, 64<<10)
	var arrived time.Duration
	for {
		data, err := r.Peek(fieldCount * binary.MaxVarintLen64)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if len(data) == 0 {
			return nil
		}
		var fields [fieldCount]int64
		used := 0
		for i := range fields {
			var n int
			fields[i], n = binary.Varint(data[used:])
			used += n
		}
		_, _ = r.Discard(used) // no more than was peeked at
		arrived += time.Duration(fields[fieldGap])
		visit(Unit{
			Cost: shaper.Cost{Units: 1, Bytes: fields[fieldBytes]},
			Key:  Key(fields[fieldKey]), Class: int32(fields[fieldClass]), Exempt: fields[fieldExempt] == 1, arrived: arrived,
		})
	}
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
