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
	encoded   []byte

	awaited atomic.Bool // somebody waits for the writes, so each has a deadline
}

func newRecordFile(d disk, hasHeader bool) *recordFile {
	return &recordFile{disk: d, hasHeader: hasHeader, packets: newEncoder(), pcap: pcapEncoder{link: recordedInterface.Link}}
}

// write appends all of c, or none.
func (f *recordFile) write(c *chunk) error {
	if f.broken != nil {
		return f.broken
	}
	f.encoded = f.encoded[:0]
	if !f.hasHeader {
		f.encoded = f.pcap.appendHeader(f.encoded, recordedInterface)
	}
	for r := range c.all() {
		if err := f.add(r); err != nil {
			return err
		}
	}
	return f.flush()
}

func (f *recordFile) add(r record) error {
	packet, err := f.packets.encode(r.from, r.to, r.payload)
	if err != nil {
		return err
	}
	f.encoded, err = f.pcap.appendFrame(f.encoded, &Frame{Data: packet, Length: len(packet), Interface: recordedInterface}, r.at)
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
	if len(f.encoded) == 0 {
		return nil
	}
	if f.awaited.Load() {
		f.renewDeadline()
	}
	n, err := f.Write(f.encoded)
	f.encoded = f.encoded[:0]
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
