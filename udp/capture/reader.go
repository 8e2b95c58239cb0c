package capture

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
)

const (
	// MaxFrameSize is the largest frame that a capture may hold: four times
	// tcpdump's snap length.
	MaxFrameSize = 1 << 20

	bufferSize = 256 << 10
	gzipMagic  = "\x1f\x8b"
)

// ErrNotCapture means that a file is of some other kind.
var ErrNotCapture = errors.New("not a pcap or pcapng capture")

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

// A Reader reads the frames of a pcap or pcapng file, gzipped or not.
//
// It takes the files apart itself. pcapgo cuts link types to eight bits, takes
// some truncations for a clean end, allocates whatever a block claims, panics on
// some clock resolutions, and copies each frame.
type Reader struct {
	in     *input
	format Format
	frames frameSource
	err    error
}

// A frameSource skips a record only once it has found it sound.
type frameSource interface{ next(*Frame) error }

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
	if bytes.HasPrefix(r.in.buffer, []byte(gzipMagic)) {
		var unzipped io.Reader
		if unzipped, err = gzip.NewReader(io.MultiReader(bytes.NewReader(r.in.buffer), r.in.source)); err == nil {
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
	case binary.LittleEndian.Uint32(magic) == blockSection:
		r.format = Pcapng
		r.frames, err = newPcapngSource(r.in)
	default:
		r.frames, err = newPcapSource(r.in, binary.LittleEndian.Uint32(magic))
	}
	return err
}

// Format returns the format of the file.
func (r *Reader) Format() Format { return r.format }

// Read puts the next frame in f, whose Data is valid until the next call.
// It returns [io.EOF] after the last one, and a [*ReadError] for any other end.
func (r *Reader) Read(f *Frame) error {
	if r.err != nil {
		return r.err
	}
	err := r.frames.next(f)
	if err == nil {
		return nil
	}
	if r.err = err; !errors.Is(err, io.EOF) {
		r.err = &ReadError{r.in.offset, err}
	}
	return r.err
}

func errHugeFrame(size uint32) error {
	return fmt.Errorf("a frame claims %d bytes, and the limit is %d: the file is probably damaged", size, MaxFrameSize)
}

// A byteOrder is a [binary.ByteOrder] whose calls can be inlined.
type byteOrder bool

const littleEndian, bigEndian byteOrder = false, true

func (o byteOrder) Uint16(b []byte) uint16 {
	if o == bigEndian {
		return binary.BigEndian.Uint16(b)
	}
	return binary.LittleEndian.Uint16(b)
}

func (o byteOrder) Uint32(b []byte) uint32 {
	word := binary.LittleEndian.Uint32(b)
	if o == bigEndian {
		return bits.ReverseBytes32(word)
	}
	return word
}

func (o byteOrder) Uint64(b []byte) uint64 {
	if o == bigEndian {
		return binary.BigEndian.Uint64(b)
	}
	return binary.LittleEndian.Uint64(b)
}
