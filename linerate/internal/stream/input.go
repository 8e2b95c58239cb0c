package stream

import (
	"context"
	"io"
	"os"
	"time"
)

const (
	// A slow stream is read in small pieces, so that little is lost if it is killed.
	slowReadSize = 64 << 10
	// ReadSize is for a fast stream. It stays in the processor's cache between
	// being counted and sent.
	ReadSize = 256 << 10
)

// Input is a window on several sources, one after another. It is addressed by
// offsets from the start of the first.
type Input struct {
	// The window is from Start to End. The caller moves Start past what it is done with.
	Start, End int64
	// MaySplice says that the caller forwards most of the window with [Input.Send].
	MaySplice bool

	out     *Output
	source  source
	file    *descriptor // of source, if it has one
	origins []origin
	speed   speed

	buf  []byte
	base int64 // the offset of buf[0]

	splicer *splicer // nil unless the stream is fast
	spliced int64    // the splicer can send the bytes from here to End
	sends   bool     // Send has been called since the last read
}

// NewInput returns an empty window, whose bytes are bound for out.
func NewInput(out *Output) *Input { return &Input{out: out} }

// Open makes r the source of what comes next, until Close. Waits on it end with ctx.
func (in *Input) Open(ctx context.Context, r io.Reader) (err error) {
	in.file = nil
	if file, ok := r.(*os.File); ok {
		in.file = openDescriptor(file)
	}
	in.noteOrigin()
	in.speed = speed{from: in.End, began: time.Now()}
	in.out.widths.input = newPipeWidth(in.file)
	if in.file == nil {
		in.source = newReaderSource(r)
		return nil
	}
	in.source, err = newFileSource(ctx, in.file)
	return err
}

// Close lets go of the source. The window stays.
func (in *Input) Close() {
	in.stopSplicing()
	in.out.widths.closeInput()
	in.source.close()
}

// Bytes returns a part of the window, which is valid until the next Fill.
func (in *Input) Bytes(from, to int64) []byte { return in.buf[from-in.base : to-in.base] }

// Fill extends the window, or returns [ErrTimeout].
func (in *Input) Fill(ctx context.Context, timeout time.Duration) error {
	in.skipSpliced(in.End)
	in.adaptToSpeed()
	if (in.isFast() || in.out.widths.areWide()) && timeout == Forever && in.source.wait(ctx, sampleTime) != nil {
		in.setWidth(0) // a stream that has gone quiet needs no wide pipes
	}
	if in.splicer != nil && in.sends {
		return in.fillAndSplice(ctx, timeout)
	}
	size := int64(slowReadSize)
	if in.isFast() {
		size = ReadSize
	}
	return in.read(ctx, in.makeSpace(size), timeout)
}

// FillByte is Fill for one byte.
func (in *Input) FillByte(ctx context.Context, timeout time.Duration) error {
	in.skipSpliced(in.End)
	return in.read(ctx, in.makeSpace(1), timeout)
}

// Append extends the window by a byte that is in no source. It is for use between two sources.
func (in *Input) Append(b byte) {
	in.makeSpace(1)[0] = b
	in.End++
	in.spliced = in.End
}

func (in *Input) read(ctx context.Context, space []byte, timeout time.Duration) error {
	n, err := in.source.read(ctx, space, timeout)
	in.End += int64(n)
	in.spliced = in.End
	return err
}

// bufferSize goes from a few megabytes straight to what the largest usual window
// needs. Pages that are never touched cost nothing, but each outgrown buffer
// would stay in memory for a while.
func bufferSize(need int64) int64 {
	const small, large = 3 << 20, 66 << 20
	if need <= small {
		return 2 * need
	}
	if need <= large/4*3 {
		return large
	}
	return 2 * need
}

// makeSpace returns room for one read. It moves the window down only when that
// frees a fair part of what it moves, so a long line is not copied over and over.
func (in *Input) makeSpace(size int64) []byte {
	kept := in.Bytes(in.Start, in.End)
	need, have := int64(len(kept))+size, int64(len(in.buf))
	full := in.End-in.base+size > have
	if full && need > have/4*3 {
		in.buf = make([]byte, bufferSize(need))
	}
	if full || in.Start-in.base >= int64(len(kept)) {
		copy(in.buf, kept)
		in.base = in.Start
	}
	return in.Bytes(in.End, in.End+size)
}
