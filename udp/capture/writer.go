package capture

import (
	"cmp"
	"io"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper"
)

// A Writer is an output of a [Filter]: a capture with nanosecond times. After a
// failure it writes no more. The zero value discards its frames.
type Writer struct {
	out     io.Writer
	encoder frameEncoder
	report  func(cost shaper.Cost, err error) // hears of each frame's cost once it is written or lost
	begun   bool
	buffer  []byte
	cost    shaper.Cost // of what is in the buffer
	err     error

	// One buffer is filled while the other is written, as writing is a quarter of a copy's work.
	writing  sync.WaitGroup // guards the two below
	written  []byte
	writeErr error
}

type frameEncoder interface {
	appendHeader(dst []byte, first *captureInterface) []byte
	appendFrame(dst []byte, f *frame, at time.Time) ([]byte, error)
}

// NewWriter returns a Writer to w, which it never closes.
func NewWriter(w io.Writer, format Format) *Writer {
	writer := &Writer{out: w, encoder: &pcapEncoder{}, report: func(shaper.Cost, error) {}}
	if format == Pcapng {
		writer.encoder = &pcapngEncoder{}
	}
	return writer
}

func (w *Writer) write(f *frame, cost shaper.Cost) {
	if w.out == nil {
		return
	}
	if w.begin(f.iface); w.err == nil {
		w.buffer, w.err = w.encoder.appendFrame(w.buffer, f, orEpoch(f.time))
	}
	if w.err != nil {
		w.report(cost, w.err)
	} else if w.cost = w.cost.Plus(cost); len(w.buffer) >= bufferSize {
		w.handOver()
	}
}

func (w *Writer) begin(first *captureInterface) {
	if !w.begun && w.out != nil {
		w.begun = true
		w.buffer = w.encoder.appendHeader(w.buffer, first)
	}
}

func (w *Writer) handOver() {
	w.wait()
	cost := w.cost
	w.buffer, w.written, w.cost = w.written[:0], w.buffer, shaper.Cost{}
	w.writing.Go(func() {
		if w.writeErr == nil {
			_, w.writeErr = w.out.Write(w.written)
		}
		w.report(cost, w.writeErr)
	})
}

func (w *Writer) wait() {
	w.writing.Wait()
	w.err = cmp.Or(w.err, w.writeErr)
}

func (w *Writer) flush() {
	if len(w.buffer) > 0 {
		w.handOver()
	}
	w.wait()
}

// end leaves a valid capture, even if there were no frames.
func (w *Writer) end() error {
	w.begin(&captureInterface{link: linkEthernet})
	w.flush()
	return w.err
}
