package filestore

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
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

	// allowance is how many bytes of old records a small file may gather, so that
	// it is not compacted at every other write.
	allowance = 8 << 10

	// maxFile bounds the memory of the index, and lets an offset fit 32 bits. It
	// is room for a million keys and their old versions.
	maxFile = 1 << 30

	// maxRecord leaves as much room for a record's other fields as for its state.
	maxRecord = 2 * store.MaxState

	// chunkSize is how much is read or written at a time.
	chunkSize = 64 << 10
)

var (
	errForeign = store.Unusable(errors.New("not a throttle state file, so it was left alone; name another file"))
	errDamaged = store.Unusable(errors.New("the state file is damaged; remove it to start afresh"))
	errTooBig  = store.Unusable(errors.New("the state file is over 1 GiB; for this many keys, use Redis"))

	errOverwritten = errors.New("the state file was overwritten by another program")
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

	index     map[nameID]entry // the states themselves stay in the file
	revision  uint64           // the highest
	compactAt int64            // the size at which half of the file may be old records
	added     []byte           // the text of the current swap's writes
}

// A nameID stands for a record's name in less memory. It is a hash of 128 bits,
// so no two names have the same.
type nameID [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func idOf(name string) nameID {
	return nameID{maphash.String(seeds[0], name), maphash.String(seeds[1], name)}
}

// An entry says where in the file a record is.
type entry struct {
	version
	offset, size uint32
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
		*l = log{header: header, index: map[nameID]entry{}, added: l.added}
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
	if info.Size() == l.size {
		return nil
	}
	l.midLine, err = scan(f, l.size, info.Size(), func(r record, text []byte, offset int64) { l.put(r, len(text), offset) })
	if err != nil {
		return err
	}
	l.size = info.Size()
	if fromStart && len(l.index) == 0 {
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

// scan calls visit for each whole record of f from start to end, with its text
// and its offset. It skips all else, and reports whether it ended within a line.
func scan(f file, start, end int64, visit func(r record, text []byte, offset int64)) (midLine bool, err error) {
	lines := bufio.NewScanner(io.NewSectionReader(f, start, end-start))
	lines.Buffer(make([]byte, min(end-start+1, chunkSize)), 2*maxRecord)
	lines.Split(func(data []byte, atEOF bool) (advance int, token []byte, err error) {
		if len(data) == 0 {
			return 0, nil, nil
		}
		r, size, needsMore := parseRecord(data)
		if needsMore && !atEOF && len(data) < maxRecord {
			return 0, nil, nil
		}
		if size > 0 {
			visit(r, data[:size], start)
		}
		_, rest, ended := bytes.Cut(data[size:], []byte("\n"))
		midLine = !ended
		advance = len(data) - len(rest)
		start += int64(advance)
		return advance, data[:advance], nil
	})
	for lines.Scan() { // the split function does the work
	}
	return midLine, lines.Err()
}

// put notes where a record is, unless a later version is known.
func (l *log) put(r record, size int, offset int64) {
	id := idOf(r.name)
	if r.revision >= l.index[id].revision {
		l.index[id] = entry{r.version, uint32(offset), uint32(size)}
	}
	l.revision = max(l.revision, r.revision)
}

// state reads the state of the record at e.
func (e entry) state(f file) ([]byte, error) {
	text := make([]byte, e.size)
	if _, err := f.ReadAt(text, int64(e.offset)); err != nil {
		return nil, err
	}
	r, size, _ := parseRecord(text)
	if size == 0 || r.version != e.version {
		return nil, errOverwritten
	}
	return r.state, nil
}

// dropExpired forgets the records that have expired, and plans the next
// compaction for when the file is twice the size of the others. That keeps the
// cost of compacting in proportion to what is written.
func (l *log) dropExpired(now time.Time) {
	l.compactAt = allowance
	for id, e := range l.index {
		if e.expired(now) {
			delete(l.index, id)
		} else {
			l.compactAt += 2 * int64(e.size)
		}
	}
}

// swap carries out the requests, and makes their writes as one.
func (l *log) swap(f file, requests []store.Request, now time.Time) ([]store.Reply, error) {
	l.added = l.added[:0]
	switch {
	case l.size == 0:
		l.added = appendHeader(l.added)
	case l.midLine:
		l.added = append(l.added, '\n')
	}
	replies := make([]store.Reply, len(requests))
	written := false
	for i, request := range requests {
		stored := l.index[idOf(request.Name)]
		if stored.expired(now) {
			stored = entry{}
		}
		switch {
		case stored.revision != 0 && stored.revision != request.Revision:
			state, err := stored.state(f)
			if err != nil {
				return nil, err
			}
			replies[i] = store.Reply{Revision: stored.revision, State: state}
		case request.State == nil:
			replies[i] = store.Reply{Revision: stored.revision}
		default:
			replies[i] = store.Reply{Revision: l.add(request, now), Written: true}
			written = true
		}
	}
	if !written {
		return replies, nil
	}
	return replies, l.flush(f, now)
}

// add prepares a write for flush, and returns its revision.
func (l *log) add(request store.Request, now time.Time) uint64 {
	r := record{name: request.Name, state: request.State}
	// A mere counter would start over in a new file, where an old revision
	// could then pass for a new one.
	r.revision = max(l.revision+1, uint64(now.UnixNano()))
	if request.Name != store.Main {
		r.expires = now.UnixMilli() + request.Keep.Milliseconds() + 1
	}
	start := len(l.added)
	l.added = r.appendTo(l.added)
	l.put(r, len(l.added)-start-len("\n"), l.size+int64(start))
	return r.revision
}

// flush appends what has been added, and then compacts the file if that is due.
func (l *log) flush(f file, now time.Time) error {
	if _, err := f.WriteAt(l.added, l.size); err != nil {
		return err
	}
	if l.size == 0 {
		l.header = [headerSize]byte(l.added)
		l.format = store.Format
		l.dropExpired(now)
	}
	l.size += int64(len(l.added))
	l.midLine = false
	if l.format == store.Format && l.size <= l.compactAt {
		return nil
	}
	return l.compact(f, now)
}

// appendHeader appends the header of a new generation.
func appendHeader(text []byte) []byte {
	return fmt.Appendf(text, "%s%d\ngeneration %016x\n", title, store.Format, rand.Uint64())
}

// compact rewrites the file with only the records that count. It works in
// place, as a renamed file would lose its owner and its lock. So it first
// appends a spare copy, which survives if the rewrite is cut short.
func (l *log) compact(f file, now time.Time) error {
	l.dropExpired(now)
	// The copy must lie past all that the rewrite will cover, which for format 1
	// can be longer than the file by part of a header.
	spareAt := l.size + int64(headerSize)
	spare := bufio.NewWriterSize(io.NewOffsetWriter(f, spareAt-1), chunkSize)
	_ = spare.WriteByte('\n') // a write's error shows in Flush
	size := int64(headerSize)
	_, err := scan(f, 0, l.size, func(r record, text []byte, offset int64) {
		id := idOf(r.name)
		if l.index[id] != (entry{r.version, uint32(offset), uint32(len(text))}) {
			return
		}
		if isFormat1(text) {
			text = bytes.TrimSuffix(r.appendTo(nil), []byte("\n"))
		}
		l.index[id] = entry{r.version, uint32(size), uint32(len(text))}
		size += int64(len(text) + len("\n"))
		_, _ = spare.Write(text)
		_ = spare.WriteByte('\n')
	})
	if err := errors.Join(err, spare.Flush()); err != nil {
		return err
	}

	header := appendHeader(nil)
	rewrite := io.MultiReader(bytes.NewReader(header), io.NewSectionReader(f, spareAt, size-int64(headerSize)))
	if _, err := io.Copy(io.NewOffsetWriter(f, 0), rewrite); err != nil {
		return err
	}
	l.header = [headerSize]byte(header)
	l.format = store.Format
	l.size = size
	return f.Truncate(size)
}
