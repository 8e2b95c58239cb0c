package capture

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"
)

const stallTimeout = 5 * time.Second

// A disk is what a recordFile needs of an [os.File].
type disk interface {
	io.WriteCloser
	SetWriteDeadline(time.Time) error
	Seek(offset int64, whence int) (int64, error)
	Truncate(size int64) error
}

// A recordFile is a pcap file of raw IP packets that ends in a whole record even
// after a failed write, so it stays readable and resumes when there is room.
type recordFile struct {
	disk
	size    int64
	broken  error // a failed write that could not be undone
	encoder *encoder
	chunk   bytes.Buffer
	pcap    *pcapgo.Writer // into chunk

	lingering atomic.Bool // somebody waits for the writes, so each has a deadline
}

func newRecordFile(d disk) *recordFile {
	f := &recordFile{disk: d, encoder: newEncoder()}
	f.pcap = pcapgo.NewWriterNanos(&f.chunk)
	return f
}

// write appends b, and returns how many of its records reached the file.
func (f *recordFile) write(b backlog) (written int, err error) {
	if f.broken != nil {
		return 0, f.broken
	}
	f.chunk.Reset()
	if f.size == 0 {
		if err := f.pcap.WriteFileHeader(usualSnapLength, layers.LinkTypeRaw); err != nil {
			return 0, err
		}
	}
	for i, r := range b.records {
		if err := f.add(r, b.payloads[:r.size]); err != nil {
			return written, err
		}
		b.payloads = b.payloads[r.size:]
		if f.chunk.Len() >= flushSize {
			if err := f.flush(); err != nil {
				return written, err
			}
			written = i + 1
		}
	}
	if err := f.flush(); err != nil {
		return written, err
	}
	return len(b.records), nil
}

func (f *recordFile) add(r record, payload []byte) error {
	packet, err := f.encoder.encode(r.from, r.to, payload)
	if err != nil {
		return err
	}
	return f.pcap.WritePacket(gopacket.CaptureInfo{Timestamp: r.at, CaptureLength: len(packet), Length: len(packet)}, packet)
}

// linger may be called during a write.
func (f *recordFile) linger() {
	if !f.lingering.Swap(true) {
		f.renewDeadline()
	}
}

func (f *recordFile) renewDeadline() {
	_ = f.SetWriteDeadline(time.Now().Add(stallTimeout)) // only pipes have deadlines
}

func (f *recordFile) flush() error {
	if f.lingering.Load() {
		f.renewDeadline()
	}
	n, err := f.chunk.WriteTo(f.disk)
	switch {
	case err == nil:
		f.size += n
	case errors.Is(err, os.ErrDeadlineExceeded), n > 0 && f.rewind() != nil:
		f.broken = err
	}
	return err
}

func (f *recordFile) rewind() error {
	if _, err := f.Seek(f.size, io.SeekStart); err != nil {
		return err
	}
	return f.Truncate(f.size)
}
