package capture

import (
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

// A countingWriter reports datagrams as sent only once they are in the file,
// and as lost if their buffer could not be written.
type countingWriter struct {
	*Writer
	driver            *driver.Driver[*entry]
	buffered, writing shaper.Cost // in each of the Writer's two buffers
}

func (w *countingWriter) write(f *Frame, cost shaper.Cost) error {
	w.buffered = w.buffered.Plus(cost)
	err := w.Write(f)
	if err == nil && len(w.buffer) == 0 { // it was handed over, so the one before is written
		w.driver.Sent(w.writing)
		w.writing = w.buffered
		w.buffered = shaper.Cost{}
	}
	return err
}

// flush applies Flush or Close.
func (w *countingWriter) flush(do func(*Writer) error) error {
	err := do(w.Writer)
	if rest := w.writing.Plus(w.buffered); err == nil {
		w.driver.Sent(rest)
	} else if rest.Units > 0 {
		w.driver.Lost(rest, shaper.ReasonSend)
	}
	w.writing = shaper.Cost{}
	w.buffered = shaper.Cost{}
	return err
}
