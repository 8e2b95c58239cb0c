package capture

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"time"
)

// ErrForeignFile means that a file has content that no [Recorder] wrote, which
// adding records would spoil.
var ErrForeignFile = errors.New("it has content, and is not a capture that throttle recorded")

// recordingHeader says raw IP, as a socket sees no link layer.
var recordingHeader = new(pcapEncoder).appendHeader(nil, &captureInterface{link: linkRaw})

// A disk is what a recordFile needs of an [os.File].
type disk interface {
	io.WriteCloser
	io.Seeker
	SetWriteDeadline(time.Time) error
	Truncate(size int64) error
}

// A recordFile is a pcap file of raw IP packets that ends in a whole record even
// after a failed write, so it stays readable and resumes when there is room.
type recordFile struct {
	disk    // opened to append
	info    fs.FileInfo
	begun   bool
	broken  error // a failed write that could not be undone
	packets *encoder
	encoded []byte
}

// write appends all of chunk, or none.
func (f *recordFile) write(chunk *packed) error {
	if f.broken != nil {
		return f.broken
	}
	f.encoded = f.encoded[:0]
	size, err := f.Seek(0, io.SeekEnd)
	if isPipe := err != nil; isPipe && !f.begun || !isPipe && size == 0 { // a file may be emptied at any time
		f.encoded = append(f.encoded, recordingHeader...)
	}
	for at, d := range chunk.all() {
		packet, err := f.packets.encode(d.From, d.To, d.Payload)
		if err == nil {
			f.encoded, err = appendRecord(f.encoded, time.Unix(0, int64(at)), packet, len(packet))
		}
		if err != nil {
			return err
		}
	}
	if len(f.encoded) == 0 {
		return nil
	}
	n, err := f.Write(f.encoded)
	if err == nil {
		f.begun = true
	} else if errors.Is(err, os.ErrDeadlineExceeded) || n > 0 && f.Truncate(size) != nil {
		f.broken = err
	}
	return err
}

func (f *recordFile) renewDeadline() {
	_ = f.SetWriteDeadline(time.Now().Add(stallTimeout)) // only pipes have deadlines
}

// Create creates or empties a file that only its owner can read, as befits
// other people's traffic. A pipe or a device is opened as it is.
func Create(path string) (*os.File, error) {
	file, _, err := openPrivate(path, os.O_TRUNC)
	return file, err
}

func openPrivate(path string, flag int) (*os.File, fs.FileInfo, error) {
	const private = 0o600
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, private)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	if info.Mode().IsRegular() && info.Size() == 0 {
		_ = file.Chmod(private) // one that was there has kept its mode; some file systems have none
	}
	return file, info, nil
}

// openRecording opens a Recorder's file to add to it, creating it if need be.
func openRecording(path string) (*recordFile, error) {
	file, info, err := openPrivate(path, os.O_APPEND)
	if err != nil {
		return nil, err
	}
	if info.Mode().IsRegular() && info.Size() > 0 {
		if err := trimRecording(path, info.Size()); err != nil {
			file.Close()
			return nil, &fs.PathError{Op: "cannot add to", Path: path, Err: err}
		}
	}
	f := &recordFile{disk: file, info: info, packets: newEncoder()}
	_ = f.write(&packed{}) // the header, which the next write tries again if the disk is full
	return f, nil
}

// trimRecording removes half a record from the end, as a crash leaves, because no
// reader could get past it.
func trimRecording(path string, size int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	header := make([]byte, min(size, pcapHeaderSize))
	tail := make([]byte, min(size, pcapRecordSize+ipv6HeaderSize+math.MaxUint16)) // holds the largest record
	_, headerErr := file.ReadAt(header, 0)
	_, tailErr := file.ReadAt(tail, size-int64(len(tail)))
	switch {
	case headerErr != nil || tailErr != nil:
		return errors.Join(headerErr, tailErr)
	case !bytes.Equal(header, recordingHeader):
		return ErrForeignFile
	case endsInRecord(tail):
		return nil // reading it all could keep a relay down for minutes
	}
	r, err := NewReader(file)
	for f := new(frame); err == nil; {
		err = r.read(f)
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, errCutShort) && r != nil:
		return os.Truncate(path, r.in.offset)
	}
	return err
}

// endsInRecord looks for a record header whose two lengths both reach the end.
func endsInRecord(tail []byte) bool {
	for ; len(tail) >= pcapRecordSize+ipv4HeaderSize+udpHeaderSize; tail = tail[1:] {
		rest := uint32(len(tail) - pcapRecordSize)
		if littleEndian.Uint32(tail[8:]) == rest && littleEndian.Uint32(tail[12:]) == rest {
			return true
		}
	}
	return false
}
