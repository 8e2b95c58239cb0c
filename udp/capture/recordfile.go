package capture

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"
)

// stallTimeout is how long a pipe may hold up a caller before it is given up on.
const stallTimeout = 5 * time.Second

// recordedInterface gives a recording its header: a socket sees no link layer.
var recordedInterface = &Interface{Link: LinkRaw}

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
	disk      // opened to append
	hasHeader bool
	broken    error // a failed write that could not be undone
	packets   *encoder
	pcap      pcapEncoder
	chunk     []byte

	awaited atomic.Bool // somebody waits for the writes, so each has a deadline
}

func newRecordFile(d disk, hasHeader bool) *recordFile {
	return &recordFile{disk: d, hasHeader: hasHeader, packets: newEncoder(), pcap: pcapEncoder{link: recordedInterface.Link}}
}

// write appends b, and returns how many of its records reached the file.
func (f *recordFile) write(b backlog) (written int, err error) {
	if f.broken != nil {
		return 0, f.broken
	}
	f.chunk = f.chunk[:0]
	if !f.hasHeader {
		f.chunk = f.pcap.appendHeader(f.chunk, recordedInterface)
	}
	for i, r := range b.records {
		if err := f.add(r, b.payloads[:r.size]); err != nil {
			return written, err
		}
		b.payloads = b.payloads[r.size:]
		if len(f.chunk) >= flushSize {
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
	packet, err := f.packets.encode(r.from, r.to, payload)
	if err != nil {
		return err
	}
	f.chunk, err = f.pcap.appendFrame(f.chunk, &Frame{Data: packet, Length: len(packet), Interface: recordedInterface}, r.at)
	return err
}

// setAwaited may be called during a write.
func (f *recordFile) setAwaited() {
	if !f.awaited.Swap(true) {
		f.renewDeadline()
	}
}

func (f *recordFile) renewDeadline() {
	_ = f.SetWriteDeadline(time.Now().Add(stallTimeout)) // only pipes have deadlines
}

func (f *recordFile) flush() error {
	if len(f.chunk) == 0 {
		return nil
	}
	if f.awaited.Load() {
		f.renewDeadline()
	}
	n, err := f.Write(f.chunk)
	f.chunk = f.chunk[:0]
	switch {
	case err == nil:
		f.hasHeader = true
	case errors.Is(err, os.ErrDeadlineExceeded), n > 0 && f.undoWrite(n) != nil:
		f.broken = err
	}
	return err
}

// undoWrite removes the last n bytes written.
func (f *recordFile) undoWrite(n int) error {
	start, err := f.Seek(-int64(n), io.SeekCurrent)
	if err != nil {
		return err
	}
	return f.Truncate(start)
}
