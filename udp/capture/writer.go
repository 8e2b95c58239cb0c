package capture

import (
	"cmp"
	"io"
	"sync"
	"time"
)

// A Writer writes frames to a capture file with nanosecond times. It fills one
// buffer while another is being written, so a failure shows at a later call.
// From then on it writes no more, and every method returns that error.
type Writer struct {
	out     io.Writer
	encoder frameEncoder
	begun   bool
	buffer  []byte
	err     error

	writing  sync.WaitGroup // guards the two below
	written  []byte
	writeErr error
}

type frameEncoder interface {
	appendHeader(dst []byte, first *Interface) []byte
	appendFrame(dst []byte, f *Frame, at time.Time) ([]byte, error)
}

// NewWriter returns a Writer to w, which must be left alone until Close.
func NewWriter(w io.Writer, format Format) *Writer {
	if format == Pcapng {
		return &Writer{out: w, encoder: &pcapngEncoder{}}
	}
	return &Writer{out: w, encoder: &pcapEncoder{}}
}

// Write adds a frame, which must have an Interface.
func (w *Writer) Write(f *Frame) error {
	if w.err != nil {
		return w.err
	}
	w.begin(f.Interface)
	at := f.Time
	if at.IsZero() {
		at = time.Unix(0, 0)
	}
	if w.buffer, w.err = w.encoder.appendFrame(w.buffer, f, at); len(w.buffer) >= bufferSize {
		w.handOver()
	}
	return w.err
}

// Flush writes the buffered frames.
func (w *Writer) Flush() error {
	w.handOver()
	w.writing.Wait()
	w.err = cmp.Or(w.err, w.writeErr)
	return w.err
}

// Close flushes, and leaves a valid capture even if there were no frames.
// It does not close the underlying writer.
func (w *Writer) Close() error {
	w.begin(&Interface{Link: LinkEthernet})
	return w.Flush()
}

func (w *Writer) begin(first *Interface) {
	if !w.begun {
		w.begun = true
		w.buffer = w.encoder.appendHeader(w.buffer, first)
	}
}

func (w *Writer) handOver() {
	w.writing.Wait()
	w.err = cmp.Or(w.err, w.writeErr)
	if w.writeErr == nil && len(w.buffer) > 0 {
		w.buffer, w.written = w.written[:0], w.buffer
		w.writing.Go(func() { _, w.writeErr = w.out.Write(w.written) })
	}
}
