package filestore

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"net/url"
	"strconv"
	"time"

	"github.com/throttle/throttle/shaper/store"
)

// A record is one version of a named state. In the file it begins a line:
//
//	CHECKSUM /NAME EXPIRES REVISION LENGTH STATE
//
// Format 1 had only the record [store.Main], without /NAME and EXPIRES.
type record struct {
	name string
	version
	state []byte
}

type version struct {
	expires  int64 // in Unix milliseconds; 0 for never
	revision uint64
}

const checksumField = "00000000 "

func (v version) expired(now time.Time) bool { return v.expires != 0 && v.expires < now.UnixMilli() }

// isFormat1 reports whether the text of a record has no name.
func isFormat1(text []byte) bool { return text[len(checksumField)] != '/' }

func (r record) appendTo(data []byte) []byte {
	start := len(data)
	data = append(data, checksumField+"/"...)
	data = append(data, url.QueryEscape(r.name)...)
	data = strconv.AppendInt(append(data, ' '), r.expires, 10)
	data = strconv.AppendUint(append(data, ' '), r.revision, 10)
	data = strconv.AppendInt(append(data, ' '), int64(len(r.state)), 10)
	data = append(append(data, ' '), r.state...)
	putChecksum(data[start:], data[start+len(checksumField):])
	return append(data, '\n')
}

// putChecksum writes the checksum of body to field, as eight hex digits.
func putChecksum(field, body []byte) {
	var sum [4]byte
	binary.BigEndian.PutUint32(sum[:], crc32.ChecksumIEEE(body))
	hex.Encode(field, sum[:])
}

// parseRecord returns the record that data begins with, and its size. That is
// 0 if the record is not whole, and needsMore then says whether more data may complete it.
func parseRecord(data []byte) (r record, size int, needsMore bool) {
	if len(data) <= len(checksumField) {
		return record{}, 0, true
	}
	f := fields{rest: data[len(checksumField):]}
	var escaped []byte
	if !isFormat1(data) {
		escaped = bytes.TrimPrefix(f.next(), []byte("/"))
		r.expires = int64(f.number())
	}
	r.revision = f.number()
	length := f.number()
	switch {
	case f.bad:
		return record{}, 0, bytes.IndexByte(f.rest, '\n') < 0
	case length > uint64(min(len(f.rest), store.MaxState)):
		return record{}, 0, length <= store.MaxState
	}
	r.state = f.rest[:length]
	size = len(data) - len(f.rest) + len(r.state)

	var sum [8]byte
	putChecksum(sum[:], data[len(checksumField):size])
	name, err := url.QueryUnescape(string(escaped))
	if err != nil || !bytes.HasPrefix(data, sum[:]) {
		return record{}, 0, false
	}
	r.name = name
	return r, size, false
}

// fields reads words that each end in a space.
type fields struct {
	rest []byte
	bad  bool
}

func (f *fields) next() []byte {
	for i, c := range f.rest {
		if c == '\n' {
			break
		}
		if c == ' ' {
			word := f.rest[:i]
			f.rest = f.rest[i+1:]
			return word
		}
	}
	f.bad = true
	return nil
}

// number has 63 bits, so that adding one to a revision cannot wrap.
func (f *fields) number() uint64 {
	n, err := strconv.ParseUint(string(f.next()), 10, 63)
	f.bad = f.bad || err != nil
	return n
}
