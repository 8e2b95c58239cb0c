package capture

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	// MaxFrameSize is the largest frame that a capture may hold: four times
	// tcpdump's snap length.
	MaxFrameSize = 1 << 20

	bufferSize = 256 << 10
	gzipMagic  = "\x1f\x8b"
)

var (
	errCutShort   = errors.New("the capture is cut short")
	errEmpty      = errors.New("not a capture: it is empty")
	errNotCapture = errors.New("not a capture: expected pcap or pcapng, gzipped or not")
)

// A ReadError says where a capture stopped making sense.
type ReadError struct {
	Offset int64 // of the faulty header, record or block, after any gunzipping
	Err    error
}

func (e *ReadError) Error() string { return fmt.Sprintf("at offset %d: %v", e.Offset, e.Err) }
func (e *ReadError) Unwrap() error { return e.Err }

// A Reader reads the frames of a pcap or pcapng file, gzipped or not.
type Reader struct {
	format Format
	input  *input
	frames frameSource
	err    error
}

// An input lets a feed hand on what it has before a read that may block.
type input struct {
	io.Reader
	beforeRead func() error
}

func (in *input) Read(p []byte) (int, error) {
	if in.beforeRead != nil {
		if err := in.beforeRead(); err != nil {
			return 0, err
		}
	}
	return in.Reader.Read(p)
}

type frameSource interface {
	// next returns io.EOF only between records.
	next(*Frame) error
	// offset is the start of the record being read.
	offset() int64
}

// NewReader reads the start of a capture. Its errors are of type [*ReadError].
func NewReader(r io.Reader) (*Reader, error) {
	reader, err := open(r)
	if err != nil {
		return nil, &ReadError{Err: inMidRecord(err)}
	}
	return reader, nil
}

func open(r io.Reader) (*Reader, error) {
	plain, err := gunzipped(r)
	if err != nil {
		return nil, err
	}
	reader := &Reader{input: &input{Reader: plain}}
	in := bufio.NewReaderSize(reader.input, bufferSize)
	magic, err := in.Peek(4)
	switch {
	case errors.Is(err, io.EOF) && len(magic) == 0:
		return nil, errEmpty
	case errors.Is(err, io.EOF):
		return nil, errNotCapture
	case err != nil:
		return nil, err
	case binary.LittleEndian.Uint32(magic) == blockSection:
		reader.format = Pcapng
		reader.frames, err = newPcapngSource(in)
	default:
		reader.frames, err = newPcapSource(in)
	}
	return reader, err
}

func gunzipped(r io.Reader) (io.Reader, error) {
	in := bufio.NewReaderSize(r, bufferSize/4)
	if magic, _ := in.Peek(len(gzipMagic)); string(magic) == gzipMagic {
		return gzip.NewReader(in)
	}
	return in, nil
}

// Format returns the format of the file.
func (r *Reader) Format() Format { return r.format }

// Read puts the next frame in f, whose Data is valid until the next call.
// It returns [io.EOF] after the last one, and a [*ReadError] for any other end.
func (r *Reader) Read(f *Frame) error {
	if r.err != nil {
		return r.err
	}
	if r.err = r.frames.next(f); r.err != nil && !errors.Is(r.err, io.EOF) {
		r.err = &ReadError{r.frames.offset(), inMidRecord(r.err)}
	}
	return r.err
}

// inMidRecord names an end of file that came where more was due.
func inMidRecord(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}

func errHugeFrame(size uint32) error {
	return fmt.Errorf("a frame claims %d bytes, and the limit is %d: the file is probably damaged", size, MaxFrameSize)
}
