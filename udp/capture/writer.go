package capture

import (
	"bufio"
	"io"
	"time"
)

// A Writer writes frames to a capture file with nanosecond times. After an
// error it writes no more, and every method returns that error.
type Writer struct {
	out   *bufio.Writer
	sink  frameSink
	begun bool
	err   error
}

type frameSink interface {
	begin(first *Interface) error
	write(f *Frame, at time.Time) error
}

// NewWriter returns a Writer that buffers its output to w.
func NewWriter(w io.Writer, format Format) *Writer {
	out := bufio.NewWriterSize(w, bufferSize)
	if format == Pcapng {
		return &Writer{out: out, sink: &pcapngSink{out: out}}
	}
	return &Writer{out: out, sink: &pcapSink{out: out}}
}

// Write adds a frame, which must have an Interface.
func (w *Writer) Write(f *Frame) error {
	w.begin(f.Interface)
	at := f.Time
	if at.IsZero() {
		at = time.Unix(0, 0)
	}
	if w.err == nil {
		w.err = w.sink.write(f, at)
	}
	return w.failure()
}

// Flush writes the buffered frames.
func (w *Writer) Flush() error {
	if err := w.out.Flush(); err != nil {
		w.err = err
	}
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
		w.begun, w.err = true, w.sink.begin(first)
	}
}

// failure prefers the buffer's own error, which pcapgo flattens into text.
func (w *Writer) failure() error {
	if w.err == nil {
		return nil
	}
	return w.Flush()
}
