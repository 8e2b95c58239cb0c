package linerate

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/throttle/throttle/linerate/internal/stream"
)

const (
	// atomicWrite is Linux's PIPE_BUF. A pipe takes a write of this size whole or
	// not at all, so another writer, such as stderr, cannot land inside a line.
	atomicWrite = 4096
	// fileWrite is the size of a write to a regular file, which has no reader to wait for.
	fileWrite = 256 << 10
	// minLineEnds is how many unreadEnds may gather before a system call to trim them is worth it.
	minLineEnds = 4096
)

// A LineWriter writes datagrams as lines, which is the reverse of [NewSending].
// It has no limit of its own, and is the Output of a relay in package udp.
type LineWriter struct {
	// Null ends lines in NUL instead of LF.
	Null bool
	// Raw writes payloads as they are, with no ending added.
	Raw bool
	// Escape, if set, rewrites each line, ending included, as for a terminal.
	Escape func(line []byte) []byte

	out         *stream.Output
	interrupted func() error
	writeSize   int
	tellsUnread bool // the destination can say how many bytes its reader has yet to take
	buffer      []byte
	ends        []int // of the lines in buffer

	mu            sync.Mutex
	taken         int64   // lines that the reader is known to have taken
	unreadEnds    []int64 // where each later line ends, in bytes from the start of the output
	maxUnreadEnds int
}

// NewLineWriter returns a LineWriter that writes to dst once it is open.
func NewLineWriter(dst io.Writer) *LineWriter {
	w := &LineWriter{out: stream.NewOutput(dst), writeSize: atomicWrite, tellsUnread: stream.TellsUnread(dst)}
	if file, ok := dst.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			w.writeSize = fileWrite
		}
	}
	return w
}

// Open readies w. Once ctx ends, a write to an [os.File] on Unix no longer waits
// for its reader. Fail is told of the first error, and at once if the reader leaves.
func (w *LineWriter) Open(ctx context.Context, fail func(error)) error {
	w.interrupted = ctx.Err
	return w.out.Open(ctx, fail)
}

// Close undoes Open, and leaves the destination open. It returns the first error of any write.
func (w *LineWriter) Close() error { return w.out.Close() }

// WriteSome writes the first payloads, as many as suit one write, and adds an
// ending to each that has none. It returns how many it wrote whole. That is at
// least one, unless it returns the output's error or that of Open's context.
func (w *LineWriter) WriteSome(payloads [][]byte) (int, error) {
	w.frame(payloads)
	start := w.out.Written()
	written := w.out.Write(w.buffer)
	lines, _ := slices.BinarySearch(w.ends, written+1)
	if written > 0 && (lines == 0 || w.ends[lines-1] < written) { // it stopped inside a line
		written += w.out.Finish(w.buffer[written:w.ends[lines]])
		if written == w.ends[lines] {
			lines++
		}
	}
	w.noteWritten(start, w.ends[:lines])
	if lines < len(w.ends) {
		return lines, cmp.Or(w.out.Err(), w.interrupted())
	}
	return lines, nil
}

// frame fills the buffer with the lines of one write.
func (w *LineWriter) frame(payloads [][]byte) {
	ending := []byte{delimiterOf(w.Null)}
	w.buffer = w.buffer[:0]
	w.ends = w.ends[:0]
	for _, payload := range payloads {
		start := len(w.buffer)
		if start > 0 && start+len(payload)+len(ending) > w.writeSize {
			return
		}
		w.buffer = append(w.buffer, payload...)
		if !w.Raw && !bytes.HasSuffix(payload, ending) {
			w.buffer = append(w.buffer, ending[0])
		}
		if w.Escape != nil {
			w.buffer = append(w.buffer[:start], w.Escape(w.buffer[start:])...)
		}
		w.ends = append(w.ends, len(w.buffer))
	}
}

func (w *LineWriter) noteWritten(start int64, ends []int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.tellsUnread {
		w.taken += int64(len(ends))
		return
	}
	for _, end := range ends {
		w.unreadEnds = append(w.unreadEnds, start+int64(end))
	}
	if len(w.unreadEnds) > w.maxUnreadEnds {
		w.forgetTaken()
	}
}

// Taken is how many payloads the reader has taken, and may run beside WriteSome.
// Where the destination cannot tell, as a file cannot, it is all that are written.
func (w *LineWriter) Taken() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.unreadEnds) > 0 {
		w.forgetTaken()
	}
	return w.taken
}

// forgetTaken moves the lines that the reader has passed from unreadEnds to taken.
func (w *LineWriter) forgetTaken() {
	_, position := w.out.Progress()
	n, _ := slices.BinarySearch(w.unreadEnds, position+1)
	w.taken += int64(n)
	w.unreadEnds = slices.Delete(w.unreadEnds, 0, n)
	w.maxUnreadEnds = 2*len(w.unreadEnds) + minLineEnds
}

func delimiterOf(null bool) byte {
	if null {
		return 0
	}
	return '\n'
}
