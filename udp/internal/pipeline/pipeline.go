// Package pipeline takes datagrams one way in real time: through the limits,
// over the link, and out. It accounts for each as forwarded or dropped.
package pipeline

import (
	"context"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/shaper/driver/bytepool"
	"github.com/throttle/throttle/udp/internal/link"
	"github.com/throttle/throttle/udp/internal/rules"
	"github.com/throttle/throttle/udp/internal/socket"
)

// A Unit is a datagram in a Pipeline.
type Unit struct {
	rules.Datagram
	Size int // of the whole payload, of which a capture may have only a part

	pooled bool // Payload is a copy from bytepool
	// These are set only for an Output, and not for an exempt unit.
	charged    bool
	chargedKey uint64
}

// keep returns u with a payload that outlives the caller's buffer.
func (u Unit) keep() Unit {
	if !u.pooled {
		u.Payload = bytepool.Copy(u.Payload)
		u.pooled = true
	}
	return u
}

func (u *Unit) release() {
	if u.pooled {
		bytepool.Release(u.Payload)
	}
}

// Config describes a Pipeline. Only Send or Output is required.
type Config struct {
	Rules rules.Rules
	// IsReply says that the client is a datagram's To. Keys then see the
	// addresses swapped, so that they name the client.
	IsReply bool
	// InSteps is that of [driver.Options].
	InSteps bool
	// MinSize is the least that a waiting unit takes of the queues' memory.
	MinSize int64

	// Send sends each message or sets its Err. A message's Peer is the client.
	Send func([]socket.Message)
	// Output takes the place of Send. OutputFailed is told of its first error.
	Output       Output
	OutputFailed func(error)

	// These must not keep a payload. Failed comes before a drop for [shaper.ReasonSend].
	Forwarded func(at time.Time, d rules.Datagram)
	Dropped   func(d rules.Datagram, why shaper.Reason)
	Failed    func(d rules.Datagram, err error)
}

// A Pipeline is safe for concurrent use, but for Handle and Discard, which one
// goroutine at a time may call.
type Pipeline struct {
	driver.Control
	config Config
	driver *rules.Driver[Unit]
	delay  *delayLine
	buffer *outputBuffer // nil without an Output
	memory memoryAccount
	closed sync.Once

	messages []socket.Message // belongs to whoever sends: Flush, or the delay line

	// These belong to the Driver's callbacks for units that pass, which run one at a time.
	passed     []Unit
	charged    bool // the next unit was, to chargedKey
	chargedKey uint64
}

// New returns a Pipeline, which must be closed.
func New(config Config) (*Pipeline, error) {
	p := &Pipeline{config: config}
	describe := func(u Unit) (rules.Datagram, int) {
		if config.IsReply {
			u.From, u.To = u.To, u.From
		}
		return u.Datagram, u.Size
	}
	hooks := shaper.Hooks[Unit]{
		Forward: p.forward,
		Flush:   p.flush,
		Drop:    p.reject,
		Keep:    p.memory.enqueue,
		Size:    func(u Unit) int64 { return max(bytepool.Size(len(u.Payload)), config.MinSize) },
	}
	options := driver.Options[Unit]{AsyncStore: true, InSteps: config.InSteps, Held: p.memory.outsideQueue}
	if config.Output != nil {
		options.Charged = func(c driver.Charge) { p.charged, p.chargedKey = true, c.Key }
	}
	engine, err := rules.New(config.Rules, describe, hooks, options)
	if err != nil {
		return nil, err
	}
	p.Control = engine
	p.driver = engine
	p.memory.unitOverhead = engine.UnitOverhead()
	p.delay = startDelayLine(p)
	if config.Output != nil {
		if p.buffer, err = startOutputBuffer(p); err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

// Handle judges units in order. It copies the payloads of those that wait.
func (p *Pipeline) Handle(units []Unit) {
	if p.buffer != nil {
		p.buffer.beforeJudging()
	}
	p.driver.HandleBatch(units)
}

// Discard counts and drops a unit that the caller has judged itself.
func (p *Pipeline) Discard(u Unit, why shaper.Reason) { p.driver.Discard(u, why) }

// Update is that of [driver.Control].
func (p *Pipeline) Update(limits ...shaper.Limit) error {
	err := p.driver.Update(limits...)
	if err == nil && p.buffer != nil {
		p.buffer.noteLimits(limits)
	}
	return err
}

// SetLink changes the link. Units in flight keep their times.
func (p *Pipeline) SetLink(config link.Config) error {
	if err := link.Check(config); err != nil {
		return err
	}
	p.delay.mu.Lock()
	defer p.delay.mu.Unlock()
	p.delay.link.Set(config)
	return nil
}

// Drain returns once nothing is queued or in flight, or with the error of ctx.
// It does not wait for the deadline of ctx if nothing more is due by then.
func (p *Pipeline) Drain(ctx context.Context) error {
	const poll = 5 * time.Millisecond
	wasStuck := false
	for p.Stats().Queued.Units > 0 {
		// A unit between two stages is in neither, so it takes two looks to be sure.
		deadline, hasDeadline := ctx.Deadline()
		isStuck := hasDeadline && !p.isDueBy(deadline)
		if isStuck && wasStuck {
			return context.DeadlineExceeded
		}
		wasStuck = isStuck
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
	return nil
}

func (p *Pipeline) isDueBy(deadline time.Time) bool {
	next, isQueued := p.driver.NextRelease()
	awaitsStore := !isQueued && p.memory.queued.Load() > 0
	return isQueued && !next.After(deadline) || awaitsStore || p.delay.isDueWithin(time.Until(deadline)) || p.memory.buffered.Load() > 0
}

// Close drops what is queued or in flight, with [shaper.ReasonClosed]. When it
// returns, every unit handled so far has been reported. It may be called again.
func (p *Pipeline) Close() {
	p.closed.Do(func() {
		p.driver.Close()
		_ = p.driver.Drain(context.Background()) // waits for a send under way, and fails only with its context
		p.delay.close()
		if p.buffer != nil {
			p.buffer.close()
		}
	})
}

// reject drops a unit that has not passed the limits.
func (p *Pipeline) reject(u Unit, why shaper.Reason) {
	p.memory.dequeue(&u)
	p.drop(u, why)
}

func (p *Pipeline) forward(u Unit) {
	p.memory.dequeue(&u)
	u.charged, u.chargedKey, p.charged = p.charged, p.chargedKey, false
	p.passed = append(p.passed, u)
}

func (p *Pipeline) flush() {
	p.delay.put(p.passed)
	clear(p.passed)
	p.passed = p.passed[:0]
}

// deliver takes over units that have passed the limits and the link.
func (p *Pipeline) deliver(units []Unit) {
	if p.buffer != nil {
		p.buffer.put(units)
	} else {
		p.send(units)
	}
}

func (p *Pipeline) send(units []Unit) {
	var at time.Time // from before the sending, or a reply could be stamped ahead of its request
	if p.config.Forwarded != nil {
		at = time.Now()
	}
	p.messages = p.messages[:0]
	for i := range units {
		u := &units[i]
		m := socket.Message{Payload: u.Payload, Peer: u.From, Local: u.To}
		if p.config.IsReply {
			m.Peer, m.Local = u.To, u.From
		}
		p.messages = append(p.messages, m)
	}
	p.config.Send(p.messages)
	unreported := 0
	for i := range units {
		if err := p.messages[i].Err; err != nil {
			p.reportSent(units[unreported:i], at)
			p.fail(units[i], err)
			unreported = i + 1
		}
	}
	clear(p.messages)
	p.reportSent(units[unreported:], at)
}

func (p *Pipeline) reportSent(units []Unit, at time.Time) {
	for i := range units {
		u := &units[i]
		if p.config.Forwarded != nil {
			p.config.Forwarded(at, u.Datagram)
		}
		u.release()
	}
	p.driver.Sent(p.costOf(units))
}

func (p *Pipeline) costOf(units []Unit) shaper.Cost {
	cost := shaper.Cost{Units: int64(len(units))}
	for i := range units {
		cost.Bytes += p.config.Rules.Cost(units[i].Size).Bytes
	}
	return cost
}

func (p *Pipeline) chargeOf(u *Unit) driver.Charge {
	return driver.Charge{Key: u.chargedKey, Cost: p.config.Rules.Cost(u.Size)}
}

func (p *Pipeline) fail(u Unit, err error) {
	if p.config.Failed != nil {
		p.config.Failed(u.Datagram, err)
	}
	p.lose(u, shaper.ReasonSend)
}

// lose drops a unit that has passed the limits.
func (p *Pipeline) lose(u Unit, why shaper.Reason) {
	p.driver.Lost(p.config.Rules.Cost(u.Size), why)
	p.drop(u, why)
}

func (p *Pipeline) drop(u Unit, why shaper.Reason) {
	if p.config.Dropped != nil {
		p.config.Dropped(u.Datagram, why)
	}
	u.release()
}
