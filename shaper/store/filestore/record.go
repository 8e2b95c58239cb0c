package filestore

import (
	"bytes"
	"cmp"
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
	// The state may hold any bytes, but the fields before it end within the line.
	line, _, ended := bytes.Cut(data[len(checksumField):], []byte("\n"))
	head := 4
	if isFormat1(data) {
		head = 2
	}
	fields := bytes.SplitN(line, []byte(" "), head+1)
	if len(fields) <= head {
		return record{}, 0, !ended
	}
	stateAt := len(checksumField) + len(line) - len(fields[head])
	if isFormat1(data) {
		fields = append([][]byte{[]byte("/"), []byte("0")}, fields...)
	}
	name, errName := url.QueryUnescape(string(fields[0][1:]))
	expires, errExpires := parseNumber(fields[1])
	revision, errRevision := parseNumber(fields[2])
	length, errLength := parseNumber(fields[3])
	if cmp.Or(errName, errExpires, errRevision, errLength) != nil || length > store.MaxState {
		return record{}, 0, false
	}
	if size = stateAt + int(length); size > len(data) {
		return record{}, 0, true
	}
	var sum [8]byte
	putChecksum(sum[:], data[len(checksumField):size])
	if !bytes.HasPrefix(data, sum[:]) {
		return record{}, 0, false
	}
	return record{name, version{int64(expires), revision}, data[stateAt:size]}, size, false
}

// parseNumber takes 63 bits, so that adding one to a revision cannot wrap.
func parseNumber(field []byte) (uint64, error) { return strconv.ParseUint(string(field), 10, 63) }
