package capture

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
)

// ErrForeignFile means that a file has content that no [Recorder] wrote, which
// adding records would spoil.
var ErrForeignFile = errors.New("it has content, and is not a capture that throttle recorded")

// Create creates or empties a file that only its owner can read, as befits
// other people's traffic. A pipe or a device is opened as it is.
func Create(path string) (*os.File, error) {
	file, _, err := openPrivate(path, os.O_TRUNC)
	return file, err
}

// openPrivate opens a file for writing, and returns the size of what it holds.
func openPrivate(path string, flag int) (*os.File, int64, error) {
	const private = 0o600
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, private)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return file, 0, nil
	}
	if info.Size() == 0 {
		// A file that was already there has kept its mode. Some file systems
		// have none to change.
		_ = file.Chmod(private)
	}
	return file, info.Size(), nil
}

// openRecording opens a Recorder's file to add to it, creating it if need be.
// It removes half a record from the end, as a crash leaves, because no reader
// could get past it.
func openRecording(path string) (file *os.File, hasHeader bool, err error) {
	file, size, err := openPrivate(path, os.O_APPEND)
	if err != nil || size == 0 {
		return file, false, err
	}
	whole, err := wholeRecords(path, size)
	if err == nil && whole < size {
		err = os.Truncate(path, whole)
	}
	if err != nil {
		file.Close()
		return nil, false, err
	}
	return file, true, nil
}

// wholeRecords returns the offset at which a recording's last whole record ends.
func wholeRecords(path string, size int64) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	refusal := func(why error) error { return &fs.PathError{Op: "cannot add to", Path: path, Err: why} }

	header := make([]byte, pcapHeaderSize)
	if _, err := file.ReadAt(header, 0); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if size < pcapHeaderSize || !bytes.Equal(header, new(pcapEncoder).appendHeader(nil, recordedInterface)) {
		return 0, refusal(ErrForeignFile)
	}
	const largestRecord = pcapRecordSize + ipv6HeaderSize + math.MaxUint16
	tail := make([]byte, min(size-pcapHeaderSize, largestRecord))
	if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil {
		return 0, err
	}
	if endsInRecord(tail) {
		return size, nil // reading it all could keep a relay down for minutes
	}
	r, err := NewReader(file)
	for frame := new(Frame); err == nil; {
		err = r.Read(frame)
	}
	if errors.Is(err, io.EOF) {
		return size, nil
	}
	if fault, ok := errors.AsType[*ReadError](err); ok && errors.Is(err, errCutShort) {
		return fault.Offset, nil
	}
	return 0, refusal(err)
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
