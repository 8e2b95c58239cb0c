package stream

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

// errInterrupted ends a wait for the reader when the context does.
var errInterrupted = errors.New("the write was interrupted")

// Output writes to one destination. After an error it writes no more.
type Output struct {
	to      io.Writer
	file    *outputFile // to, if that has a descriptor
	widths  pipeWidths
	written int64
	err     error
	fail    func(error)
	writing sync.Mutex // keeps Leftover out of a Write
}

// NewOutput returns an Output that writes to w once it is open.
func NewOutput(w io.Writer) *Output { return &Output{to: w} }

// Open readies the output. Once ctx ends, writes to a file no longer wait for
// its reader. Fail is told of the first error, even between writes.
func (o *Output) Open(ctx context.Context, fail func(error)) (err error) {
	o.fail = fail
	file, ok := o.to.(*os.File)
	if !ok {
		return nil
	}
	if d := openDescriptor(file); d != nil {
		if o.file, err = newOutputFile(ctx, d, fail); err == nil {
			o.to, o.widths.output = o.file, newPipeWidth(d)
		}
	}
	return err
}

// Close undoes Open, and returns the first error of any write.
func (o *Output) Close() error {
	o.widths.close()
	if o.file != nil {
		o.Abort(o.file.Close())
	}
	return o.err
}

// Err is the first error of any write.
func (o *Output) Err() error { return o.err }

// Failed reports whether a write has failed, for another reason than that the reader has gone.
func (o *Output) Failed() bool { return o.err != nil && !errors.Is(o.err, syscall.EPIPE) }

// Write returns how much it wrote. That is all, unless it fails or is interrupted.
func (o *Output) Write(data []byte) int {
	if o.err != nil || len(data) == 0 {
		return 0
	}
	o.writing.Lock()
	defer o.writing.Unlock()
	n, err := o.to.Write(data)
	if err == nil && n < len(data) {
		err = io.ErrShortWrite
	}
	o.written += int64(n)
	o.Abort(err)
	return n
}

// Finish is Write for the rest of something that an interruption has cut
// short. It gives the reader a last moment to make room.
func (o *Output) Finish(data []byte) int {
	if o.err != nil || o.file == nil {
		return 0
	}
	o.widths.output.makeRoom(len(data))
	o.file.setFinishing(true)
	defer o.file.setFinishing(false)
	return o.Write(data)
}

// Abort fails the output, unless err is nil.
func (o *Output) Abort(err error) {
	if err != nil && o.err == nil && !errors.Is(err, errInterrupted) {
		o.err = err
		o.fail(err)
	}
}

// TellsUnread reports whether [Output.Progress] works on w, as it does on a pipe.
func TellsUnread(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	d := openDescriptor(file)
	if d == nil {
		return false
	}
	defer d.close()
	return d.tellsUnread()
}

// Written is how many bytes have been written.
func (o *Output) Written() int64 { return o.written }

// Progress is how many of them the reader is known to have read, and how many need
// no longer be waited for, which is more if another program crowds the pipe. It
// needs [TellsUnread], and may run beside a Write.
func (o *Output) Progress() (read, taken int64) { return o.file.progress() }

// Calm is how long Progress has seen no other program write to the pipe.
func (o *Output) Calm() time.Duration { return o.file.calm() }

// Abandoned is how many bytes a pipe holds whose reader has gone, or soon does.
func Abandoned(pipe *os.File) int {
	d := openDescriptor(pipe)
	if d == nil {
		return 0
	}
	defer d.close()
	if !d.isPipe() || !d.readerLeaves() {
		return 0
	}
	return d.unread()
}

// Leftover is the part of the output that will never be read, because the reader
// of the pipe has gone. Any goroutine may call it, once writes are interrupted.
func (o *Output) Leftover() (from, to int64) {
	if o.file == nil || !o.file.isPipe() || !o.file.readerLeaves() {
		return 0, 0
	}
	o.writing.Lock()
	defer o.writing.Unlock()
	from, _ = o.Progress()
	return from, o.written
}
