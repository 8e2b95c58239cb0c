package capture

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	maxFrameSize = 1 << 20 // four times tcpdump's snap length
	bufferSize   = 256 << 10
	gzipMagic    = "\x1f\x8b"
)

// ErrNotCapture means that a file is of some other kind.
var ErrNotCapture = errors.New("not a pcap or pcapng capture")

var littleEndian, bigEndian = binary.LittleEndian, binary.BigEndian

var (
	errCutShort = errors.New("the capture is cut short")
	errEmpty    = fmt.Errorf("%w: it is empty", ErrNotCapture)
)

// A ReadError says where a capture stopped making sense.
type ReadError struct {
	Offset int64 // of the faulty header, record or block, after any gunzipping
	Err    error
}

func (e *ReadError) Error() string { return fmt.Sprintf("at offset %d: %v", e.Offset, e.Err) }
func (e *ReadError) Unwrap() error { return e.Err }

// A Reader is a pcap or pcapng file, gzipped or not, for one [Scan] or [Filter.Run].
//
// It takes the files apart itself. pcapgo cuts link types to eight bits, takes
// some truncations for a clean end, allocates whatever a block claims, and panics
// on some clock resolutions.
type Reader struct {
	in     *input
	format Format
	frames frameSource
}

// A frameSource skips a record only once it has found it sound.
type frameSource interface{ next(*frame) error }

// NewReader reads the start of a capture. Its errors are of type [*ReadError].
func NewReader(source io.Reader) (*Reader, error) {
	r := &Reader{in: &input{source: source}}
	if err := r.open(); err != nil {
		return nil, &ReadError{Err: err}
	}
	return r, nil
}

func (r *Reader) open() error {
	magic, err := r.in.peek(4)
	if bytes.HasPrefix(r.in.unread, []byte(gzipMagic)) {
		var unzipped io.Reader
		if unzipped, err = gzip.NewReader(io.MultiReader(bytes.NewReader(r.in.unread), r.in.source)); err == nil {
			r.in = &input{source: unzipped}
			magic, err = r.in.peek(4)
		}
	} else if errors.Is(err, errCutShort) {
		return ErrNotCapture
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errCutShort
	case errors.Is(err, io.EOF):
		return errEmpty
	case err != nil:
	case littleEndian.Uint32(magic) == blockSection:
		r.format = Pcapng
		r.frames, err = newPcapngSource(r.in)
	default:
		r.frames, err = newPcapSource(r.in, littleEndian.Uint32(magic))
	}
	return err
}

// Format returns the format of the file.
func (r *Reader) Format() Format { return r.format }

// read puts the next frame in f.
// It returns [io.EOF] after the last one, and a [*ReadError] for any other end.
func (r *Reader) read(f *frame) error {
	err := r.frames.next(f)
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return &ReadError{r.in.offset, err}
}

// An input reads a file in large pieces, and lends out parts of them.
type input struct {
	source io.Reader
	block  *byteBlock // nil if unread is in a larger buffer
	unread []byte     // with room for more
	offset int64      // of unread in the file
}

// peek returns the next n bytes. Its error is io.EOF only if there are none at all.
func (in *input) peek(n int) ([]byte, error) {
	if len(in.unread) < n {
		kept := len(in.unread)
		if cap(in.unread) < n {
			in.moveOn(n)
		}
		more, err := io.ReadAtLeast(in.source, in.unread[kept:cap(in.unread)], n-kept)
		in.unread = in.unread[:kept+more]
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) && kept > 0 {
			return nil, errCutShort
		} else if err != nil {
			return nil, err
		}
	}
	return in.unread[:n:n], nil
}

// moveOn puts what is unread at the start of a buffer with room for n bytes.
func (in *input) moveOn(n int) {
	if n > bufferSize {
		in.block, in.unread = nil, append(make([]byte, 0, n), in.unread...)
		return
	}
	in.block = spareBytes.Get().(*byteBlock)
	in.unread = append(in.block[:0], in.unread...)
}

func (in *input) skip(n int) {
	in.unread = in.unread[n:]
	in.offset += int64(n)
}

func errHugeFrame(size uint32) error {
	return fmt.Errorf("a frame claims %d bytes, and the limit is %d: the file is probably damaged", size, maxFrameSize)
}
