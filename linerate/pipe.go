package linerate

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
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
	config Config
	in     *stream.Input
	framer framer
	engine *engine
	writer *writer

	started   atomic.Bool
	remainder Remainder
}

// An engine is the Driver that judges a Pipe's spans. The stages are handed it
// before it has one, since they supply its hooks.
type engine struct {
	*driver.Driver[span]
	stopping <-chan struct{} // closed when the run is to end early
	stopped  atomic.Bool     // it is ending early, so all that is held is dropped
	closing  sync.Once
}

// stop closes the Driver, and returns once that is done.
func (e *engine) stop() {
	e.closing.Do(func() {
		e.stopped.Store(e.isStopping())
		_ = e.Close() // never fails
	})
}

// follow gives s, uncharged, the verdict of an earlier span: to pass, or why it was dropped.
func (e *engine) follow(s span, why shaper.Reason) {
	if why == "" {
		e.Bypass(s)
	} else {
		e.Discard(s, why)
	}
}

func (e *engine) isStopping() bool {
	select {
	case <-e.stopping:
		return true
	default:
		return false
	}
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

// newPipe returns a Pipe to dst or, if that is nil, to sender.
func newPipe(dst io.Writer, sender Sender, config Config) (*Pipe, error) {
	if err := config.resolve(); err != nil {
		return nil, err
	}
	p := &Pipe{config: config, engine: new(engine)}
	var err error
	if p.writer, err = newWriter(&p.config, p.engine, dst, sender); err != nil {
		return nil, err
	}
	p.in = p.writer.in

	_, toFile := dst.(*os.File)
	hooks := shaper.Hooks[span]{Cost: span.cost, Flush: p.writer.flush}
	options := driver.Options[span]{Async: config.Drop, InSteps: !config.Shaping.CallerClock, ThreadSleep: toFile || sender != nil}
	if toFile {
		options.CloseWait = fileStopTime
	}
	if p.writer.watch != nil {
		options.Charged = p.writer.watch.noteCharge
	}
	if config.judgesEach() || config.PacketSize > 0 || sender != nil || config.Unit == Bytes && config.queues() {
		p.framer = newUnitFramer(p, &hooks)
	} else {
		p.framer = newRunFramer(p, &hooks, &options)
	}
	if p.engine.Driver, err = driver.New(config.Shaping, hooks, options); err != nil {
		return nil, err
	}
	p.Control = p.engine.Driver
	return p, nil
}

func (c *Config) delimiter() byte { return delimiterOf(c.Null) }

// hasLines reports whether units end in the delimiter.
func (c *Config) hasLines() bool { return c.Unit == Lines && c.PacketSize == 0 }

// Unit is what the Pipe reports in: [Lines] or [Bytes], as it was at the start.
func (p *Pipe) Unit() Unit { return p.config.Unit }

// UpdateTotal replaces the limits on all keys together.
func (p *Pipe) UpdateTotal(total ...shaper.Limit) error {
	if err := p.config.measures(total); err != nil {
		return err
	}
	return p.engine.UpdateTotal(total...)
}

// UpdateLimitsFor replaces the limits that some keys have of their own.
func (p *Pipe) UpdateLimitsFor(limitsFor map[string][]shaper.Limit) error {
	own := allOf(limitsFor)
	if err := p.config.measures(own); err != nil {
		return err
	}
	if err := p.engine.UpdateLimitsFor(limitsFor); err != nil {
		return err
	}
	if watch := p.writer.watch; watch != nil {
		watch.ownLimitsApply.Store(holdAtReader(own))
	}
	return nil
}

func allOf(limitsFor map[string][]shaper.Limit) []shaper.Limit {
	return slices.Concat(slices.Collect(maps.Values(limitsFor))...)
}

// Update replaces the limits, as [shaper.Shaper.Update] does. Under [Auto], the
// unit follows them. A Pipe that was given [Bytes] refuses a count rate.
func (p *Pipe) Update(limits ...shaper.Limit) error {
	if err := p.config.accepts(limits); err != nil && (!p.config.followsLimits || errors.Is(err, ErrNoCost)) {
		return err
	}
	return p.engine.Update(limits...)
}

// Remainder may be called once Run has returned.
func (p *Pipe) Remainder() Remainder { return p.remainder }
