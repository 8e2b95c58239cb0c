package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/throttle/throttle/shaper/store"
)

const (
	title = "throttle-state "

	// headerSize covers the title and the line that names the generation.
	headerSize = len(title + "2\ngeneration 0123456789abcdef\n")

	// slack is how many bytes of old records a small file may gather, so that
	// it is not compacted at every other write.
	slack = 8 << 10

	// maxFile bounds the memory that reading takes. It is room for a million
	// keys and their old versions.
	maxFile = 1 << 30
)

var (
	errForeign = store.Unusable(errors.New("not a throttle state file, so it was left alone; name another file"))
	errDamaged = store.Unusable(errors.New("the state file is damaged; remove it to start afresh"))
	errTooBig  = store.Unusable(errors.New("the state file is over 1 GiB; for this many keys, use Redis"))
)

// file is what a log needs of an [os.File].
type file interface {
	io.ReaderAt
	io.WriterAt
	Truncate(size int64) error
	Stat() (fs.FileInfo, error)
}

// A log is what this process has read of a state file. The file is a header
// and then records. New ones are appended, and for each name the whole record
// with the highest revision counts, so a write that is cut short harms nothing.
//
// The header names a random generation, which each compaction changes. While
// it stays the same, only what has been appended needs to be read.
type log struct {
	header  [headerSize]byte
	format  int
	size    int64 // of the file, as far as it has been read
	midLine bool  // the file does not end in a newline

	records   map[string]record
	revision  uint64 // the highest
	compactAt int64  // the size at which half of the file may be old records
}

// read brings l up to date with f.
func (l *log) read(f file, now time.Time) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	var header [headerSize]byte
	n, err := f.ReadAt(header[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	// Format 1 has no generation, and is written in place.
	fromStart := l.format != store.Format || header != l.header || info.Size() < l.size
	if fromStart {
		*l = log{header: header, records: map[string]record{}}
		if n == 0 {
			return nil
		}
		if l.format, err = parseTitle(header[:n]); err != nil {
			return err
		}
	}
	if info.Size() > maxFile {
		return errTooBig
	}
	data := make([]byte, info.Size()-l.size)
	if _, err := f.ReadAt(data, l.size); err != nil {
		return err
	}
	l.index(data)
	if fromStart && len(l.records) == 0 {
		return errDamaged
	}
	if fromStart {
		l.dropExpired(now)
	}
	return nil
}

func parseTitle(header []byte) (format int, err error) {
	line, _, _ := bytes.Cut(header, []byte("\n"))
	number, ours := bytes.CutPrefix(line, []byte(title))
	format, err = strconv.Atoi(string(number))
	if !ours || err != nil || format < 1 {
		return 0, errForeign
	}
	return format, store.CheckFormat(format)
}

// index takes in the next part of the file, skipping lines that are not whole records.
func (l *log) index(data []byte) {
	l.size += int64(len(data))
	for len(data) > 0 {
		name, r, size := parseRecord(data)
		if size > 0 && r.revision >= l.records[name].revision {
			l.put(name, r)
		}
		var ended bool
		_, data, ended = bytes.Cut(data[size:], []byte("\n"))
		l.midLine = !ended
	}
}

func (l *log) put(name string, r record) {
	l.records[name] = r
	l.revision = max(l.revision, r.revision)
}

// dropExpired forgets the records that have expired, and plans the next
// compaction for when the file is twice the size of the others. That keeps the
// cost of compacting in proportion to what is written.
func (l *log) dropExpired(now time.Time) {
	l.compactAt = slack
	for name, r := range l.records {
		if r.expired(now) {
			delete(l.records, name)
		} else {
			l.compactAt += 2 * r.size(name)
		}
	}
}

// swap carries out the requests, and makes their writes as one.
func (l *log) swap(f file, requests []store.Request, now time.Time) ([]store.Reply, error) {
	replies := make([]store.Reply, len(requests))
	var added []byte
	for i, request := range requests {
		held := l.records[request.Name]
		if held.expired(now) {
			held = record{}
		}
		switch {
		case held.revision != 0 && held.revision != request.Revision:
			replies[i] = store.Reply{Revision: held.revision, State: held.state}
		case request.State == nil:
			replies[i] = store.Reply{Revision: held.revision}
		default:
			// A mere counter would start over in a new file, where an old
			// revision could then pass for a new one.
			next := record{revision: max(l.revision+1, uint64(now.UnixNano())), state: bytes.Clone(request.State)}
			if request.Name != store.Main {
				next.expires = now.UnixMilli() + request.Keep.Milliseconds() + 1
			}
			l.put(request.Name, next)
			added = next.appendTo(added, request.Name)
			replies[i] = store.Reply{Revision: next.revision, Written: true}
		}
	}
	switch {
	case added == nil:
		return replies, nil
	case l.format != store.Format || l.size > l.compactAt:
		return replies, l.compact(f, now)
	}
	return replies, l.append(f, added)
}

func (l *log) append(f file, records []byte) error {
	if l.midLine {
		records = append([]byte("\n"), records...)
	}
	_, err := f.WriteAt(records, l.size)
	l.size += int64(len(records))
	l.midLine = false
	return err
}

// compact rewrites the file with only the records that count. It works in
// place, as a renamed file would lose its owner and its lock. So it first
// appends a spare copy, which survives if the rewrite is cut short.
func (l *log) compact(f file, now time.Time) error {
	l.dropExpired(now)
	data := make([]byte, 0, l.compactAt/2)
	data = fmt.Appendf(data, "%s%d\ngeneration %016x\n", title, store.Format, rand.Uint64())
	for name, r := range l.records {
		data = r.appendTo(data, name)
	}
	if l.size > 0 {
		// The spare copy starts past all that the rewrite will cover, with
		// the header's last newline.
		if _, err := f.WriteAt(data[headerSize-1:], max(l.size, int64(len(data)))); err != nil {
			return err
		}
	}
	if _, err := f.WriteAt(data, 0); err != nil {
		return err
	}
	if err := f.Truncate(int64(len(data))); err != nil {
		return err
	}
	// Indexing the new text lets go of the buffers that the old was read into.
	*l = log{header: [headerSize]byte(data), format: store.Format, records: l.records, revision: l.revision, compactAt: l.compactAt}
	l.index(data)
	return nil
}
