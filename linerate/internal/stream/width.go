package stream

import "io"

// Sizes of pipes. A wide one about doubles the throughput. But it hides more
// unsent data, and once a user's pipes hold 64 MiB, Linux makes new ones tiny.
const (
	usualPipe = 64 << 10
	widePipe  = 512 << 10
	// widestPipe is the default of fs.pipe-max-size. It is kept in reserve for [Output.Finish].
	widestPipe = 1 << 20
)

// pipeWidths resizes the pipes on both sides of a stream.
type pipeWidths struct {
	input, output pipeWidth
	permit        io.Closer // held while either may be wider than it was found
}

// set widens the pipes if a permit is free, or with zero restores them.
func (w *pipeWidths) set(width int) {
	if width > 0 && !w.areWide() && (w.input.pipe != nil || w.output.pipe != nil) {
		w.permit = takeWidePermit()
	}
	if !w.areWide() {
		return
	}
	inputDone := w.input.set(width)
	outputDone := w.output.set(width)
	if width == 0 && inputDone && outputDone {
		w.release()
	}
}

func (w *pipeWidths) areWide() bool { return w.permit != nil }

// closeInput restores the input's pipe, which another program may go on to read.
func (w *pipeWidths) closeInput() {
	if w.areWide() {
		w.input.set(0)
	}
	w.input = pipeWidth{}
}

func (w *pipeWidths) close() {
	w.set(0)
	w.release()
}

func (w *pipeWidths) release() {
	if w.areWide() {
		_ = w.permit.Close() // it holds no data
		w.permit = nil
	}
}

// pipeWidth resizes a pipe, never to less than it was found with.
type pipeWidth struct {
	pipe  *descriptor
	found int
}

// newPipeWidth returns one that does nothing, unless d is a pipe.
func newPipeWidth(d *descriptor) pipeWidth {
	if !d.isPipe() {
		return pipeWidth{}
	}
	return pipeWidth{d, pipeSize(d.fd)}
}

// set is only ever an improvement, so a refusal is no error.
func (w pipeWidth) set(size int) (done bool) {
	return w.pipe == nil || resizePipe(w.pipe.fd, max(size, w.found))
}

// makeRoom widens the pipe so that it takes n more bytes, even if it is full.
func (w pipeWidth) makeRoom(n int) {
	if w.pipe != nil && n > 0 {
		w.set(min(pipeSize(w.pipe.fd)+n, widestPipe))
	}
}
