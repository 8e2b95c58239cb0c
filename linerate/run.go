package linerate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"syscall"
	"time"

	"github.com/throttle/throttle/linerate/internal/stream"
)

// quiet is the silence after which what is held for more input is let go.
const quiet = 200 * time.Millisecond

// A framer cuts the input into units and hands them to the Shaper.
type framer interface {
	// frame hands over the units that have become complete. After silence, or
	// at the end, it lets go of more.
	frame(why event) error
	// nextSource comes between two sources.
	nextSource() error
	// holding reports whether silence would let anything go.
	holding() bool
	// midLine reports whether the output ends in a part of a line.
	midLine() bool
}

type event uint8

const (
	arrival event = iota
	silence
	ending
)

// Run copies src until it ends and everything has left. A Pipe runs once.
//
// If ctx ends or the output fails, Run finishes the line it is writing, drops
// what it holds with [shaper.ReasonClosed], and returns the cause. If dst is an
// [os.File] whose reader goes away, that is [syscall.EPIPE], even while src is quiet.
//
// If src is a regular file, it is left at the first byte that is neither
// forwarded nor saved; see [Pipe.Remainder].
//
// Run waits for a Write under way, and leaves a Read under way to finish by
// itself. On Unix, neither is ever under way on an os.File. End ctx to stop
// Run: closing a quiet file, or giving it a deadline, does not.
func (p *Pipe) Run(ctx context.Context, src io.Reader) error {
	return p.RunAll(ctx, func(yield func(io.Reader, error) bool) { yield(src, nil) })
}

// RunAll is Run on several sources, joined as cat would join them. It asks for
// each when the one before has ended, and stops at the first error.
func (p *Pipe) RunAll(ctx context.Context, sources iter.Seq2[io.Reader, error]) error {
	if p.started.Swap(true) {
		return errors.New("the pipe has already run")
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	p.engine.stopping = ctx.Done()
	defer p.engine.stop()
	if err := p.writer.open(ctx, fail); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, p.engine.stop)()
	return p.finish(ctx, p.readAll(ctx, sources))
}

// finish lets out what is held or, after a stop, saves it or gives it back to the input.
func (p *Pipe) finish(ctx context.Context, readErr error) error {
	w, readAll := p.writer, readErr == nil
	// What came before a bad source still goes out, at the rate.
	if !errors.As(readErr, new(*TooLongError)) {
		readErr = cmp.Or(readErr, p.framer.frame(ending))
	}
	interrupted := p.drain(ctx)
	if interrupted || !readAll {
		w.takeBackIfStopped()
	}
	w.summary.end()
	writeErr, saveErr := w.close()
	p.remainder = w.rewind(readAll, w.dropped != nil && saveErr == nil)

	// A reader that leaves after the last line is no fault. A refusal of the last datagram is.
	if cause := context.Cause(ctx); interrupted || w.unsent.bytes > 0 || errors.Is(cause, syscall.ECONNREFUSED) {
		readErr = cmp.Or(readErr, cause)
	}
	return cmp.Or(writeErr, saveErr, readErr)
}

// readAll frames each source in turn.
func (p *Pipe) readAll(ctx context.Context, sources iter.Seq2[io.Reader, error]) error {
	for src, err := range sources {
		if err == nil && p.in.End > 0 {
			err = p.framer.nextSource()
		}
		if err == nil {
			err = p.read(ctx, src)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// read frames src until it ends.
func (p *Pipe) read(ctx context.Context, src io.Reader) error {
	if err := p.in.Open(ctx, src); err != nil {
		return err
	}
	defer p.in.Close()
	for {
		timeout := stream.Forever
		if p.framer.holding() {
			timeout = quiet
		}
		err := p.in.Fill(ctx, timeout)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case ctx.Err() != nil:
			p.engine.stop()
			return cmp.Or(p.windDown(context.WithoutCancel(ctx)), context.Cause(ctx))
		case err == nil:
			err = p.framer.frame(arrival)
		case errors.Is(err, stream.ErrTimeout):
			err = p.framer.frame(silence)
		}
		if err != nil {
			return err
		}
	}
}

// windDown drops what has been read, and reads on for a moment if the output
// or the dropped lines would otherwise end in half a line.
func (p *Pipe) windDown(ctx context.Context) error {
	deadline := time.Now().Add(2 * quiet)
	inTime := func() bool { return time.Now().Before(deadline) }
	err := p.framer.frame(arrival)
	for err == nil && p.framer.midLine() && inTime() && p.in.Fill(ctx, quiet) == nil {
		err = p.framer.frame(arrival)
	}
	if p.config.Dropped != nil && p.config.hasLines() {
		// Byte by byte, so as not to start on the next line.
		for p.endsInsideLine() && inTime() && p.in.FillByte(ctx, quiet) == nil {
			continue
		}
	}
	return err
}

func (p *Pipe) endsInsideLine() bool {
	return p.in.Start < p.in.End && p.in.Bytes(p.in.End-1, p.in.End)[0] != p.config.delimiter()
}

// drain lets out the units that wait or, once ctx ends, drops them. It returns
// when none is on its way, and reports whether ctx cut it short.
func (p *Pipe) drain(ctx context.Context) (interrupted bool) {
	interrupted = p.engine.Drain(ctx) != nil
	p.engine.stop()
	_ = p.engine.Drain(context.WithoutCancel(ctx)) // waits out a Write
	return interrupted
}
