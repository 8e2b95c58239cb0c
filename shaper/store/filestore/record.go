package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"

	"github.com/throttle/throttle/shaper/store"
)

// A file is a title and then records, each beginning on a new line:
//
//	throttle-state FORMAT
//	CHECKSUM REVISION LENGTH STATE
//
// The whole record with the highest revision counts. A new one goes before or
// after it, never over it, so a write that is cut short changes nothing.
const (
	title = "throttle-state "

	// The gap in front of the current record is always smaller than a record.
	maxFile = 4 * store.MaxState
)

var (
	errForeign = store.Unusable(errors.New("not a throttle state file, so it was left alone; name another file"))
	errDamaged = store.Unusable(errors.New("the state file is damaged; remove it to start afresh"))
)

// content is what a file holds. The zero value is an empty file.
type content struct {
	record
	start, end int // of the record
	titleEnd   int
	size       int
}

type record struct {
	revision uint64
	state    []byte
}

func parse(data []byte) (content, error) {
	if len(data) == 0 {
		return content{}, nil
	}
	first, _, _ := bytes.Cut(data, []byte("\n"))
	number, ours := bytes.CutPrefix(first, []byte(title))
	format, err := strconv.Atoi(string(number))
	if !ours || err != nil || format < 1 {
		return content{}, errForeign
	}
	if err := store.CheckFormat(format); err != nil {
		return content{}, err
	}

	found := content{titleEnd: len(first), size: len(data)}
	for at := found.titleEnd; ; {
		skip := bytes.IndexByte(data[at:], '\n')
		if skip < 0 {
			break
		}
		at += skip
		r, size := parseRecord(data[at:])
		if size > 0 && (found.end == 0 || r.revision > found.revision) {
			found.record, found.start, found.end = r, at, at+size
		}
		at += max(size, 1)
	}
	if found.end == 0 {
		return content{}, errDamaged
	}
	return found, nil
}

// parseRecord returns the record that data begins with and its size, which is
// 0 if it is not whole.
func parseRecord(data []byte) (r record, size int) {
	const longestHead = 64
	var sum uint32
	var length uint
	head := data[1:min(len(data), longestHead)]
	if _, err := fmt.Sscanf(string(head), "%x %d %d", &sum, &r.revision, &length); err != nil || length > store.MaxState {
		return record{}, 0
	}
	start := len(fmt.Sprintf("\n%08x %d %d ", sum, r.revision, length))
	size = start + int(length)
	if size > len(data) || crc32.ChecksumIEEE(data[len("\n00000000 "):size]) != sum {
		return record{}, 0
	}
	r.state = data[start:size]
	return r, size
}

func (r record) appendTo(data []byte) []byte {
	body := fmt.Appendf(nil, "%d %d %s", r.revision, len(r.state), r.state)
	return fmt.Appendf(data, "\n%08x %s", crc32.ChecksumIEEE(body), body)
}

// successor returns the one write that makes state the file's current state.
func (c content) successor(state []byte) (data []byte, offset int64) {
	next := record{c.revision + 1, state}
	if c.size == 0 {
		// The blank record stands in if the first real one is cut short.
		data = fmt.Appendf(nil, "%s%d", title, store.Format)
		return append(next.appendTo(record{}.appendTo(data)), '\n'), 0
	}
	data = next.appendTo(nil)
	if gap := c.start - c.titleEnd; len(data) <= gap {
		return padded(data, gap), int64(c.titleEnd)
	}
	return append(padded(data, c.size-c.end-1), '\n'), int64(c.end)
}

// padded blanks out what is left of older records, for whoever looks at the file.
func padded(data []byte, size int) []byte {
	return append(data, bytes.Repeat([]byte(" "), max(size-len(data), 0))...)
}
