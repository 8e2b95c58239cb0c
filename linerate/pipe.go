package linerate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

// fileStopTime is ample for a write to a stalled file to give up after a stop,
// which takes 0.6 s on an idle machine. Its lines must be saved before the queue's.
const fileStopTime = 10 * time.Second

// A Pipe shapes one stream. Its [driver.Control] methods may be called at any time.
type Pipe struct {
	driver.Control
	shaper    *driver.Driver[span]
	config    Config
	delimiter byte

	in        *stream.Input
	out       *stream.Output
	dropped   *droppedLog // nil without Config.Dropped
	datagrams *datagrams  // nil unless they take the place of out
	unread    *unreadGate // nil unless the reader is waited for
	copied    *outputCopy // nil unless unread lines can be taken back
	summary   *summarizer // nil without Config.Summary
	framer    framer

	// These belong to whoever is forwarding.
	gathered gathered
	cutOff   bool // something that passed was not written, so nothing more may be
	cutShort bool // and the output ends inside a unit

	stopping         <-chan struct{} // closed when the run is to end early
	started, stopped atomic.Bool
	firstUnsent      atomic.Int64 // the offset of the first byte that a stop or a failure held back
	unsentBytes      atomic.Int64
	takeBackOnce     sync.Once
	takenBack        int64 // units
	remainder        Remainder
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
func New(dst io.Writer, config Config) (*Pipe, error) { return newPipe(dst, nil, config) }

func newPipe(dst io.Writer, datagrams *datagrams, config Config) (*Pipe, error) {
	if err := config.resolve(); err != nil {
		return nil, err
	}
	p := &Pipe{config: config, delimiter: delimiterOf(config.Null), out: stream.NewOutput(dst), dropped: newDroppedLog(config.Dropped)}
	p.in, p.datagrams = stream.NewInput(p.out), datagrams
	p.firstUnsent.Store(math.MaxInt64)
	p.summary = newSummarizer(p)

	hooks := shaper.Hooks[span]{Cost: span.cost, Flush: p.flush}
	switch {
	case config.Drop || config.Unread == UnreadUnlimited:
	case stream.TellsUnread(dst):
		p.unread = newUnreadGate(p)
		hooks.Flush = func() {
			p.flush()
			p.unread.afterFlush()
		}
	case config.Unread > 0:
		return nil, ErrNotAPipe
	}
	options := driver.Options[span]{Async: config.Drop, InSteps: !config.Shaping.CallerClock}
	_, toFile := dst.(*os.File)
	if toFile {
		options.CloseWait = fileStopTime
	}
	options.ThreadSleep = toFile || datagrams != nil
	if config.judgesEach() || config.PacketSize > 0 || datagrams != nil || config.Unit == Bytes && config.queues() {
		p.framer = newUnitFramer(p, &hooks)
	} else {
		p.framer = newRunFramer(p, &hooks, &options)
	}
	var err error
	if p.shaper, err = driver.New(config.Shaping, hooks, options); err != nil {
		return nil, err
	}
	p.Control = p.shaper
	p.copied = newOutputCopy(p, dst)
	return p, nil
}

// Unit is what the Pipe reports in: [Lines] or [Bytes], as it was at the start.
func (p *Pipe) Unit() Unit { return p.config.Unit }

// UpdateTotal replaces the limits on all keys together.
func (p *Pipe) UpdateTotal(total ...shaper.Limit) error {
	if err := p.config.measures(total); err != nil {
		return err
	}
	defer p.limitsChanged()
	return p.shaper.UpdateTotal(total...)
}

func (p *Pipe) limitsChanged() {
	if p.unread != nil {
		p.unread.stale.Store(true)
	}
}

// Update replaces the limits, as [shaper.Shaper.Update] does. Under [Auto], the
// unit follows them. A Pipe that was given [Bytes] refuses a count rate.
func (p *Pipe) Update(limits ...shaper.Limit) error {
	if err := p.config.accepts(limits); err != nil && (!p.config.followsLimits || errors.Is(err, ErrNoCost)) {
		return err
	}
	defer p.limitsChanged()
	return p.shaper.Update(limits...)
}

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
	p.stopping = ctx.Done()
	if p.dropped != nil {
		p.dropped.fail = fail
	}
	stop := sync.OnceFunc(func() {
		p.stopped.Store(ctx.Err() != nil)
		_ = p.shaper.Close() // never fails
	})
	defer stop()
	if err := p.out.Open(ctx, fail); err != nil {
		return err
	}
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
	readAll := readErr == nil
	// What came before a bad source still goes out, at the rate.
	if !errors.As(readErr, new(*TooLongError)) {
		readErr = cmp.Or(readErr, p.framer.frame(ending))
	}
	interrupted := p.shaper.Drain(ctx) != nil
	stop()
	_ = p.shaper.Drain(context.WithoutCancel(ctx)) // waits out a Write
	if interrupted || !readAll {
		p.takeBackIfStopped()
	}
	p.summary.end()
	writeErr, saveErr := p.out.Close(), p.dropped.flush()
	p.rewind(readAll, p.dropped != nil && saveErr == nil)
	// A refused datagram counts even if it was the last. A reader that left after the last line does not.
	if interrupted || p.firstUnsent.Load() < p.in.End || errors.Is(context.Cause(ctx), syscall.ECONNREFUSED) {
		readErr = cmp.Or(readErr, context.Cause(ctx))
	}
	return cmp.Or(writeErr, saveErr, readErr)
}
