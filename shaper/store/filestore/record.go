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
	expires  int64 // in Unix milliseconds; 0 for never
	revision uint64
	state    []byte
}

const checksumField = "00000000 "

func (r record) expired(now time.Time) bool { return r.expires != 0 && r.expires < now.UnixMilli() }

// size is about how many bytes r takes in the file.
func (r record) size(name string) int64 {
	const otherFields = 50
	return int64(len(name) + len(r.state) + otherFields)
}

func (r record) appendTo(data []byte, name string) []byte {
	start := len(data)
	data = append(data, checksumField+"/"...)
	data = append(data, url.QueryEscape(name)...)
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
// 0 if the record is not whole.
func parseRecord(data []byte) (name string, r record, size int) {
	if len(data) <= len(checksumField) {
		return "", record{}, 0
	}
	f := fields{rest: data[len(checksumField):]}
	var escaped []byte
	if f.rest[0] == '/' {
		escaped = bytes.TrimPrefix(f.next(), []byte("/"))
		r.expires = int64(f.number())
	}
	r.revision = f.number()
	length := f.number()
	if f.bad || length > uint64(min(len(f.rest), store.MaxState)) {
		return "", record{}, 0
	}
	r.state = f.rest[:length]
	size = len(data) - len(f.rest) + len(r.state)

	var sum [8]byte
	putChecksum(sum[:], data[len(checksumField):size])
	name, err := url.QueryUnescape(string(escaped))
	if err != nil || !bytes.HasPrefix(data, sum[:]) {
		return "", record{}, 0
	}
	return name, r, size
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
