package pipeline

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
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

// closeGrace is how long an output gets, at the end, to take what waits for it.
const closeGrace = time.Second

var errReaderBehind = errors.New("its reader is too far behind")

// An outputBuffer stands in front of an Output, which may block for ever. Its
// goroutine writes, so that datagrams are still received and counted meanwhile.
type outputBuffer struct {
	pipeline  *Pipeline
	output    Output
	gate      *unreadGate
	maxMemory int64

	// waitsForReader says that units which find no room stay in the Shaper's queue.
	waitsForReader bool
	waitsEnded     <-chan struct{}
	endWaits       context.CancelFunc
	interrupt      context.CancelFunc // ends the goroutine, and any write
	writing        sync.WaitGroup
	closeOnce      sync.Once
	filled         chan struct{} // waiting is no longer empty

	admitted []Unit   // belongs to put
	payloads [][]byte // belongs to the goroutine

	mu           sync.Mutex
	waiting      []Unit
	waitingSince time.Time // when the first of those came
	heldSince    time.Time // the same for the units that the goroutine is writing, or zero
	bytes        int64     // the cost of both sets of units
	writeStart   time.Time // zero unless a write is under way
	drains       drainWaiters
}

// waitsForReader needs a queue to hold units back in. It is false with a link
// that delays, whose units have already left the queue.
func waitsForReader(c *Config) bool {
	return c.Output != nil && c.Rules.Waits() && !link.Delays(c.Rules.Link)
}

func startOutputBuffer(p *Pipeline) (*outputBuffer, error) {
	c := &p.config
	gate, err := newUnreadGate(p)
	if err != nil {
		return nil, err
	}
	b := &outputBuffer{pipeline: p, output: c.Output, gate: gate, waitsForReader: waitsForReader(c), filled: make(chan struct{}, 1)}
	b.maxMemory = link.MaxMemory
	if link.Delays(c.Rules.Link) {
		b.maxMemory = driver.QueueMemory - link.MaxMemory
	}
	ctx, interrupt := context.WithCancel(context.Background())
	if err := b.output.Open(ctx, c.OutputFailed); err != nil {
		interrupt()
		return nil, err
	}
	b.interrupt = interrupt
	waits, endWaits := context.WithCancel(ctx)
	b.waitsEnded = waits.Done()
	b.endWaits = endWaits
	b.writing.Go(func() { b.run(ctx) })
	return b, nil
}

// put takes over units: each is buffered, perhaps after a wait for the reader,
// or dropped. One goroutine at a time may call it.
func (b *outputBuffer) put(units []Unit) {
	p := b.pipeline
	b.gate.beginBatch()
	stalled := b.isStalled()
	for i := range units {
		u := &units[i]
		class := b.gate.classify(u)
		switch {
		case !stalled && b.hasRoom(u, class): // admitted at once
		case b.waitsForReader:
			if !b.awaitRoom(u, class) {
				p.lose(*u, shaper.ReasonClosed)
				continue
			}
			stalled = false
		case stalled || !b.hasMemory(u) || b.gate.isReaderLate():
			p.fail(*u, errReaderBehind)
			continue
		default: // over its allowance, but the reader has not yet had time to take a burst
		}
		b.gate.add(class)
		p.memory.buffered.Add(p.memory.sizeOf(u))
		b.admitted = append(b.admitted, u.keep())
	}
	b.handOver()
}

func (b *outputBuffer) hasRoom(u *Unit, class unreadClass) bool {
	return b.hasMemory(u) && b.gate.hasRoom(class)
}

func (b *outputBuffer) hasMemory(u *Unit) bool {
	m := &b.pipeline.memory
	return m.buffered.Load()+m.sizeOf(u) <= b.maxMemory
}

// isStalled reports whether the buffer should take no unit of any key. The reader
// gets as long as a full socket does, to end a write or a backlog of bytes.
func (b *outputBuffer) isStalled() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	isOld := func(t time.Time) bool { return !t.IsZero() && time.Since(t) > socket.SendTimeout }
	if b.bytes > b.gate.maxBytes && isOld(b.heldSince) {
		return true
	}
	// A pipe can be full long before the keys' allowances are. With no queue to
	// stay in, units within their allowance wait here, or they would be lost.
	if !b.waitsForReader && b.gate.boundsBacklog() {
		return false
	}
	return isOld(b.writeStart)
}

// awaitRoom reports false if the Pipeline is closed first.
func (b *outputBuffer) awaitRoom(u *Unit, class unreadClass) bool {
	b.handOver()
	return b.gate.await(class, b.waitsEnded, func() bool { return !b.isStalled() && b.hasRoom(u, class) })
}

// handOver gives the admitted units to the goroutine.
func (b *outputBuffer) handOver() {
	if len(b.admitted) == 0 {
		return
	}
	b.gate.endBatch()
	b.mu.Lock()
	if len(b.waiting) == 0 {
		b.waitingSince = time.Now()
	}
	b.waiting = append(b.waiting, b.admitted...)
	b.bytes += b.pipeline.costOf(b.admitted).Bytes
	b.mu.Unlock()
	clear(b.admitted)
	b.admitted = b.admitted[:0]
	select {
	case b.filled <- struct{}{}:
	default:
	}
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
}

// takeWaiting returns all units that wait, and leaves spare in their place.
func (b *outputBuffer) takeWaiting(spare []Unit) []Unit {
	b.mu.Lock()
	defer b.mu.Unlock()
	units := b.waiting
	b.waiting = spare[:0]
	b.heldSince = b.waitingSince
	if len(units) == 0 {
		b.heldSince = time.Time{}
		b.drains.announceEmpty()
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
		start := b.beginWrite()
		var n int
		n, err = b.output.WriteSome(b.payloads[done:])
		b.remove(units[done : done+n])
		p.reportSent(units[done:done+n], start)
		done += n
	}
	b.remove(units[done:])
	for _, u := range units[done:] {
		if ctx.Err() != nil {
			p.lose(u, shaper.ReasonClosed)
		} else {
			p.fail(u, err)
		}
	}
}

func (b *outputBuffer) beginWrite() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writeStart = time.Now()
	return b.writeStart
}

// remove takes units out of the buffer's counts, and ends any write.
func (b *outputBuffer) remove(units []Unit) {
	var size int64
	for i := range units {
		size += b.pipeline.memory.sizeOf(&units[i])
	}
	b.pipeline.memory.buffered.Add(-size)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bytes -= b.pipeline.costOf(units).Bytes
	b.writeStart = time.Time{}
}

func (b *outputBuffer) drain(ctx context.Context) error {
	return b.drains.wait(ctx, &b.mu, func() bool { return len(b.waiting) == 0 && b.heldSince.IsZero() })
}

// close ends the goroutine and drops what is left. No put may be under way.
func (b *outputBuffer) close() {
	b.closeOnce.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
		defer cancel()
		_ = b.drain(ctx) // what is left is dropped below
		b.interrupt()
		b.writing.Wait()
		for units := b.takeWaiting(nil); len(units) > 0; units = b.takeWaiting(nil) {
			b.remove(units)
			for _, u := range units {
				b.pipeline.lose(u, shaper.ReasonClosed)
			}
		}
		_ = b.output.Close() // OutputFailed has had any error
	})
}
