package runner

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"os"
	"runtime"
	"sync"

	"github.com/gofrs/flock"
)

// A Journal is the file of --resume: each line whose command has succeeded, as
// plain text. A nil Journal has no lines and records none.
type Journal struct {
	// earlier counts the lines of earlier runs. Only the reader uses it.
	earlier map[digest]uint32
	seeds   [2]maphash.Seed
	ending  byte
	lock    *flock.Flock

	mu   sync.Mutex
	file *os.File
	size int64
	buf  []byte // what the next write starts with
}

// A digest stands for a line, so that long lines cost no more memory. With 128
// bits, two of a billion lines are taken for one with a chance of 1e-21.
type digest [2]uint64

// ErrJournalInUse says that another run has the journal open.
var ErrJournalInUse = errors.New("another run is using it")

// OpenJournal reads the journal at path, or creates it. Null says that lines end in NUL.
func OpenJournal(path string, null bool) (*Journal, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	j := &Journal{
		earlier: map[digest]uint32{},
		seeds:   [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		ending:  '\n',
		lock:    flock.New(path),
		file:    file,
	}
	if null {
		j.ending = 0
	}
	if err := j.load(null); err != nil {
		_ = j.Close() // nothing was written
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return j, nil
}

func (j *Journal) load(null bool) (err error) {
	if runtime.GOOS != "windows" { // where a lock would shut out our own writes
		if locked, err := j.lock.TryLock(); !locked {
			return cmp.Or(err, ErrJournalInUse)
		}
	}
	lines := newLineReader(j.file, null)
	for line := lines.next(); line != nil; line = lines.next() {
		j.earlier[j.digest(line)]++
	}
	if lines.err != nil {
		return lines.err
	}
	if j.size, err = j.file.Seek(0, io.SeekEnd); err != nil || j.size == 0 {
		return err
	}
	var last [1]byte
	_, err = j.file.ReadAt(last[:], j.size-1)
	switch {
	case err != nil || last[0] == j.ending:
	case null:
		err = errors.New("its lines do not end in NUL, as they must with -z")
	default:
		j.buf = append(j.buf, j.ending) // an editor left the last line open
	}
	return err
}

func (j *Journal) digest(line []byte) digest {
	return digest{maphash.Bytes(j.seeds[0], line), maphash.Bytes(j.seeds[1], line)}
}

// skip reports whether an earlier run did line, and uses up that entry.
func (j *Journal) skip(line []byte) bool {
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

// copy returns a Journal that skips the same lines, and is good for nothing else.
func (j *Journal) copy() *Journal {
	if j == nil {
		return nil
	}
	return &Journal{earlier: maps.Clone(j.earlier), seeds: j.seeds}
}

// record appends line in one write, so that a killed process leaves none half written.
func (j *Journal) record(line []byte) error {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	entry := append(append(j.buf, line...), j.ending)
	if _, err := j.file.Write(entry); err != nil {
		// A full disk may have taken part of it, and "12" must not pass for "123".
		return errors.Join(err, j.file.Truncate(j.size))
	}
	j.size += int64(len(entry))
	j.buf = entry[:0]
	return nil
}

// Close closes the file.
func (j *Journal) Close() error {
	if j == nil {
		return nil
	}
	return errors.Join(j.file.Close(), j.lock.Unlock())
}
