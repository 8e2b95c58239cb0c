package runner

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"os"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
)

// A journal is a file of lines as the input had them: those that are done, or those
// that have failed. A nil journal has no lines and records none.
type journal struct {
	// earlier counts the lines of earlier runs.
	earlier map[digest]uint32
	seeds   [2]maphash.Seed
	ending  byte

	file *os.File
	size int64
	open bool // an editor left the last line without its ending
}

// A digest stands for a line, so that long lines cost no more memory. With 128
// bits, two of a billion lines are taken for one with a chance of 1e-21.
type digest [2]uint64

var errJournalInUse = cli.Failed(errors.New("another run is using it")).Hint("wait for it to end, or give each run a file of its own")

// openJournal reads the journal at path, or creates it. It is nil if path is empty.
// Header, if there is one, is what the file must start with.
func openJournal(path string, f format, header []byte) (*journal, error) {
	if path == "" {
		return nil, nil
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	j := &journal{
		earlier: map[digest]uint32{},
		seeds:   [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		ending:  '\n',
		file:    file,
	}
	if f.null {
		j.ending = 0
	}
	if err = lock(file); err == nil {
		err = j.load(f, header)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return j, nil
}

func (j *journal) load(f format, header []byte) (err error) {
	if j.size, err = j.file.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	if j.size == 0 {
		if header == nil {
			return nil
		}
		return j.record(bytes.TrimSuffix(header, []byte("\n")))
	}
	lines := newLineReader(io.NewSectionReader(j.file, 0, j.size), f)
	for want := range bytes.Lines(header) {
		if line, _ := lines.scan(); string(line)+"\n" != string(want) {
			return cli.Failed(errors.New("it does not have the header of this input")).Hint("name a new file")
		}
	}
	for line := lines.next(); line != nil; line = lines.next() {
		j.earlier[j.digest(line)]++
	}
	if lines.err != nil {
		return lines.err
	}
	var last [1]byte
	if _, err := j.file.ReadAt(last[:], j.size-1); err != nil {
		return err
	}
	if j.open = last[0] != j.ending; j.open && f.null {
		return errors.New("its lines do not end in NUL, as they must with -z")
	}
	return nil
}

func (j *journal) digest(line []byte) digest {
	return digest{maphash.Bytes(j.seeds[0], line), maphash.Bytes(j.seeds[1], line)}
}

// take reports whether an earlier run recorded line, and uses up that entry.
// It may run beside record, but neither may run beside itself.
func (j *journal) take(line []byte) bool {
	if j == nil || len(j.earlier) == 0 {
		return false
	}
	d := j.digest(line)
	count := j.earlier[d]
	if count > 1 {
		j.earlier[d]--
	} else {
		delete(j.earlier, d)
	}
	return count > 0
}

// copy returns a journal with the same entries to take, which is good for nothing else.
func (j *journal) copy() *journal {
	if j == nil {
		return nil
	}
	return &journal{earlier: maps.Clone(j.earlier), seeds: j.seeds}
}

// record appends line in one write, so that a killed process leaves none half written.
func (j *journal) record(line []byte) error {
	if j == nil {
		return nil
	}
	entry := make([]byte, 0, len(line)+2)
	if j.open {
		entry = append(entry, j.ending)
	}
	entry = append(append(entry, line...), j.ending)
	if _, err := j.file.Write(entry); err != nil {
		// A full disk may have taken part of it, and "12" must not pass for "123".
		return errors.Join(err, j.file.Truncate(j.size))
	}
	j.size += int64(len(entry))
	j.open = false
	return nil
}

func (j *journal) close() error {
	if j == nil {
		return nil
	}
	return j.file.Close()
}
