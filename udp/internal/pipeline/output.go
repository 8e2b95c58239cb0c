package pipeline

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/shaper/driver/unread"
	"github.com/throttle/throttle/udp/internal/link"
	"github.com/throttle/throttle/udp/internal/socket"
)

// An Output is a stream that takes datagrams. Package udp documents it.
type Output interface {
	Open(ctx context.Context, fail func(error)) error
	WriteSome(payloads [][]byte) (n int, err error)
	Taken() int64
	Close() error
}

var errReaderBehind = errors.New("its reader is too far behind")

// An outputBuffer stands in front of an Output, which may block for ever. Its
// goroutine writes, so that datagrams are still received and counted meanwhile.
// Units count as unread from when they enter it, so that it saves up no burst.
type outputBuffer struct {
	pipeline  *Pipeline
	output    Output
	gate      *unread.Gate
	canWait   bool               // units have a queue to stay in
	interrupt context.CancelFunc // ends the goroutine, and any write
	writing   sync.WaitGroup
	filled    chan struct{} // waiting is no longer empty

	isLimited atomic.Bool
	isLate    atomic.Bool                     // the reader is
	written   atomic.Int64                    // units
	onLink    atomic.Pointer[[]driver.Charge] // during beforeJudging

	added     int64     // units; belongs to put
	redatedAt time.Time // belongs to beforeJudging
	payloads  [][]byte  // belongs to the goroutine

	mu           sync.Mutex
	waiting      []Unit
	waitingSince time.Time // when the first of those came
	writingSince time.Time // the same for the units that the goroutine has, or zero
}

func startOutputBuffer(p *Pipeline) (*outputBuffer, error) {
	c := &p.config
	ctx, interrupt := context.WithCancel(context.Background())
	if err := c.Output.Open(ctx, c.OutputFailed); err != nil {
		interrupt()
		return nil, err
	}
	b := &outputBuffer{pipeline: p, output: c.Output, canWait: c.Rules.Waits(), interrupt: interrupt, filled: make(chan struct{}, 1)}
	b.gate = unread.NewGate(unread.Config{Limits: b, Taken: b.taken})
	b.noteLimits(c.Rules.Limits)
	b.writing.Go(func() { b.run(ctx) })
	return b, nil
}

// noteLimits is told the plain limits. Keys and a store may bring others at any time.
func (b *outputBuffer) noteLimits(limits []shaper.Limit) {
	r := &b.pipeline.config.Rules
	isLimit := func(l shaper.Limit) bool { return !l.IsUnlimited() }
	b.isLimited.Store(r.Key != nil || r.Sharing.Store != nil || slices.ContainsFunc(limits, isLimit))
}

// taken lets the pipe fill up if there is no limit to keep at its reader.
func (b *outputBuffer) taken() int64 {
	if b.isLimited.Load() {
		return b.output.Taken()
	}
	return b.written.Load()
}

// PassUpTo implements [unread.Limits]. Holding back units that have no queue would
// drop even those within the limits, so beforeJudging sees to them.
func (b *outputBuffer) PassUpTo(n int64) {
	b.isLate.Store(n == 0)
	b.pipeline.delay.hold(n == 0 && b.isLimited.Load())
	if b.canWait {
		b.pipeline.driver.PassUpTo(n)
	}
}

// Redate implements [unread.Limits].
func (b *outputBuffer) Redate(charges []driver.Charge) {
	if onLink := b.onLink.Load(); onLink != nil {
		charges = slices.Concat(charges, *onLink)
	}
	b.pipeline.driver.Redate(charges)
}

// beforeJudging keeps the limits from refilling while the reader is late, so that
// what waits for it, on the link too, is no more than they let out at once.
func (b *outputBuffer) beforeJudging() {
	if !b.canWait && b.isLate.Load() && time.Since(b.redatedAt) >= maxCatchUp {
		b.redatedAt = time.Now()
		b.onLink.Store(new(b.pipeline.delay.charges())) // the link's lock cannot be taken under the gate's
		b.gate.Redate()
		b.onLink.Store(nil)
	}
}

// put takes over units, and buffers or drops each. One goroutine at a time may call it.
func (b *outputBuffer) put(units []Unit) {
	p, admitted := b.pipeline, units[:0]
	isFull := b.isFull()
	for _, u := range units {
		size := p.memory.sizeOf(&u)
		// A unit that has waited already has its memory.
		if isFull || !u.pooled && p.memory.outsideQueue()+size > link.MaxMemory {
			p.fail(u, errReaderBehind)
			continue
		}
		p.memory.buffered.Add(size)
		admitted = append(admitted, u.keep())
		if b.added++; u.charged {
			b.gate.Add(b.added, p.chargeOf(&u))
		}
	}
	b.gate.Commit()

	b.mu.Lock()
	if len(b.waiting) == 0 {
		b.waitingSince = time.Now()
	}
	b.waiting = append(b.waiting, admitted...)
	b.mu.Unlock()
	select {
	case b.filled <- struct{}{}:
	default:
	}
}

// isFull reports whether a late reader must lose units that have passed the limits.
func (b *outputBuffer) isFull() bool {
	if b.isLimited.Load() || b.canWait {
		return false
	}
	// With neither limit nor queue, the reader gets as long as a full socket does.
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.writingSince.IsZero() && time.Since(b.writingSince) > socket.SendTimeout
}

func (b *outputBuffer) run(ctx context.Context) {
	var units []Unit
	for ctx.Err() == nil {
		if units = b.takeWaiting(units); len(units) > 0 {
			b.write(ctx, units)
			clear(units)
			continue
		}
		select {
		case <-b.filled:
		case <-ctx.Done():
		}
	}
	b.write(ctx, b.takeWaiting(nil))
}

// takeWaiting returns all units that wait, and leaves spare in their place.
func (b *outputBuffer) takeWaiting(spare []Unit) []Unit {
	b.mu.Lock()
	defer b.mu.Unlock()
	units := b.waiting
	b.waiting = spare[:0]
	b.writingSince = b.waitingSince
	if len(units) == 0 {
		b.writingSince = time.Time{}
	}
	return units
}

// write writes units, or drops them, and accounts for each.
func (b *outputBuffer) write(ctx context.Context, units []Unit) {
	p := b.pipeline
	b.payloads = b.payloads[:0]
	for i := range units {
		b.payloads = append(b.payloads, units[i].Payload)
	}
	defer clear(b.payloads)
	var err error
	done := 0
	for done < len(units) && err == nil && ctx.Err() == nil {
		start := time.Now()
		var n int
		n, err = b.output.WriteSome(b.payloads[done:])
		b.written.Add(int64(n))
		b.free(units[done : done+n])
		p.reportSent(units[done:done+n], start)
		done += n
	}
	b.free(units[done:])
	for _, u := range units[done:] {
		if ctx.Err() != nil {
			p.lose(u, shaper.ReasonClosed)
		} else {
			p.fail(u, err)
		}
	}
}

func (b *outputBuffer) free(units []Unit) {
	var size int64
	for i := range units {
		size += b.pipeline.memory.sizeOf(&units[i])
	}
	b.pipeline.memory.buffered.Add(-size)
}

// close ends the goroutine, which drops what is left. No put may be under way.
func (b *outputBuffer) close() {
	b.gate.Stop()
	b.interrupt()
	b.writing.Wait()
	_ = b.output.Close() // OutputFailed has had any error
}
