package linerate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/throttle/throttle/shaper"
)

// A Pipe shapes one stream. Its [shaper.Control] methods may be called at any time.
type Pipe struct {
	shaper.Control
	shaper    *shaper.Shaper[span]
	config    Config
	delimiter byte

	in               input
	out              output
	dropped          droppedLog
	framer           framer
	started, stopped atomic.Bool
	unflushed        shaper.Cost // forwarded since the last flush
}

// Copy copies src to dst at the given limits, and loses nothing. It counts
// lines, unless only bytes are limited.
func Copy(ctx context.Context, dst io.Writer, src io.Reader, limits ...shaper.Limit) error {
	p, err := New(dst, Config{Shaping: shaper.Config{Limits: limits}})
	if err != nil {
		return err
	}
	return p.Run(ctx, src)
}

// New returns a Pipe that writes to dst.
func New(dst io.Writer, config Config) (*Pipe, error) {
	if err := config.settle(); err != nil {
		return nil, err
	}
	p := &Pipe{config: config, delimiter: '\n', out: output{to: dst}}
	if config.Null {
		p.delimiter = 0
	}
	p.in.out, p.in.delimiter, p.dropped.to = &p.out, p.delimiter, config.Dropped

	hooks := shaper.Hooks[span]{Cost: span.cost, Flush: p.flush}
	if config.judgesEach() || config.Drop && config.Shaping.Waits() {
		p.framer = newUnitFramer(p, &hooks)
	} else {
		p.framer = newRunFramer(p, &hooks)
	}
	var err error
	if p.shaper, err = shaper.New(config.Shaping, hooks); err != nil {
		return nil, err
	}
	p.Control = p.shaper
	return p, nil
}

// Unit is what the Pipe counts: [Lines] or [Bytes].
func (p *Pipe) Unit() Unit { return p.config.Unit }

// Update replaces the limits, as [shaper.Shaper.Update] does. A Pipe of raw
// bytes refuses a count rate.
func (p *Pipe) Update(limits ...shaper.Limit) error {
	if err := p.config.accepts(limits); err != nil {
		return err
	}
	return p.shaper.Update(limits...)
}

// Run copies src until it ends and everything has left. A Pipe runs once.
//
// If ctx ends or the output fails, Run finishes the line it is writing, drops
// what it holds with [shaper.ReasonClosed], and returns the cause. If dst is an
// [os.File] whose reader goes away, that is [syscall.EPIPE], even while src is quiet.
//
// Run waits for a Write under way. A Read under way is left to finish by
// itself, unless src is an os.File on Unix, where none is. End ctx to stop Run:
// closing a quiet file, or giving it a deadline, does not.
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
	p.out.fail, p.dropped.fail = fail, fail
	stop := sync.OnceFunc(func() {
		if ctx.Err() != nil {
			p.stopped.Store(true)
			p.out.unblock()
		}
		_ = p.shaper.Close() // never fails
	})
	defer stop()
	closeOutput, err := p.out.open(ctx)
	if err != nil {
		return err
	}
	defer closeOutput()
	defer context.AfterFunc(ctx, stop)()

	var readErr error
	for src, err := range sources {
		if readErr = err; err == nil {
			readErr = p.consume(ctx, src, stop)
		}
		if readErr != nil {
			break
		}
	}
	// What came before a bad source still goes out, at the rate.
	if !errors.As(readErr, new(*TooLongError)) {
		readErr = cmp.Or(readErr, p.framer.frame(ending))
	}
	interrupted := p.shaper.Drain(ctx) != nil
	stop()
	_ = p.shaper.Drain(context.WithoutCancel(ctx)) // waits out a Write
	if interrupted || p.Stats().DroppedBy[shaper.ReasonClosed] > 0 {
		readErr = cmp.Or(readErr, context.Cause(ctx))
	}
	return cmp.Or(p.out.err, p.dropped.close(), readErr)
}
