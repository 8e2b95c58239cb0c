package capture

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

// ReasonSnapped is the reason for not replaying a datagram of which the capture
// has only the start.
const ReasonSnapped shaper.Reason = "snapped"

// Values for a [ReplayConfig].
const (
	// MaxSpeed ignores the capture's times. Datagrams go as fast as the limits
	// allow and none is dropped, so the rules can have no queue.
	MaxSpeed = math.MaxFloat64
	// Forever repeats a capture until the context ends.
	Forever = math.MaxInt
)

// readAheadShare is the least that a datagram takes of the queues' memory at
// MaxSpeed, where keys make a replay read ahead until that is full.
const readAheadShare = 1 << 10

// ReplayConfig describes a [Replay]. Only To is required.
type ReplayConfig struct {
	// To gets every payload. Nothing is sent to the addresses in the capture.
	To netip.AddrPort
	// Rules see the datagrams with the addresses that they have in the capture.
	Rules udp.Rules
	// Speed multiplies the capture's pace. Zero means 1.
	Speed float64
	// Loops is how many times the capture is played. Zero means 1.
	Loops int
	// NoOffload turns off GSO, with which Linux sends datagrams in trains.
	NoOffload bool
	// OnStart, unless nil, is called once the input has proved to be a capture,
	// before anything is sent. An error ends the run.
	OnStart func() error
	// OnLongGap, unless nil, hears of each wait of over ten minutes as it begins.
	OnLongGap func(wait time.Duration)
	// OnDrop, unless nil, hears of each drop, possibly on several goroutines.
	OnDrop func(udp.Datagram, shaper.Reason)
}

// A Replay sends the payloads of a capture through a limit, in real time. Each
// flow in the capture gets a socket of its own. Replies are discarded.
type Replay struct {
	shaper.Control
	shaper *shaper.Driver[Datagram]
	config ReplayConfig
	sender *sender
}

// NewReplay checks config. It opens nothing.
func NewReplay(config ReplayConfig) (*Replay, error) {
	config.Speed, config.Loops = cmp.Or(config.Speed, 1), cmp.Or(config.Loops, 1)
	switch {
	case !config.To.IsValid() || config.To.Port() == 0:
		return nil, errors.New("the address to send to needs a port other than 0")
	case !(config.Speed > 0) || config.Loops < 0:
		return nil, errors.New("the speed and the number of loops must be above zero")
	}
	rules := config.Rules
	var size func(Datagram) int64
	if config.Speed >= MaxSpeed {
		rules.Block = true
		size = func(Datagram) int64 { return readAheadShare }
	}
	p := &Replay{config: config}
	describe := func(d Datagram) (udp.Datagram, int) { return d.Datagram, d.Size }
	s, err := newDriver(rules, describe, shaper.Hooks[Datagram]{
		Forward: func(d Datagram) { p.sender.add(d) },
		Flush:   func() { p.sender.flush(p.sent, p.lose) },
		Drop:    p.drop,
		Keep:    Datagram.clone,
		Size:    size,
	}, shaper.DriverOptions[Datagram]{InSteps: rules.Block})
	if err != nil {
		return nil, err
	}
	p.Control, p.shaper = s, s
	return p, nil
}

// Run plays the capture, lets the queue out and closes the Shaper. To be looped,
// a capture of more than 64 MiB or half a million datagrams must be an [io.Seeker].
// The Summary is of one loop.
// The error is that of the input or of ctx, or else of the first failed send.
func (p *Replay) Run(ctx context.Context, capture io.Reader) (Summary, error) {
	var err error
	if p.sender, err = newSender(p.config.To, !p.config.NoOffload); err != nil {
		return Summary{}, err
	}
	defer context.AfterFunc(ctx, func() { p.shaper.Close() })() // frees a blocked caller
	player := &player{ctx: ctx, shaper: p.shaper, speed: p.config.Speed, onStart: p.config.OnStart, onLongGap: p.config.OnLongGap}
	summary, err := player.playLoops(capture, p.config.Loops)
	err = cmp.Or(err, p.shaper.Drain(ctx), ctx.Err())
	p.shaper.Close()
	_ = p.shaper.Drain(context.Background()) // a send may still be under way
	if sendErr := p.sender.close(); err == nil && sendErr != nil {
		err = fmt.Errorf("cannot send to %s: %w", p.config.To, sendErr)
	}
	return summary, err
}

func (p *Replay) sent(d Datagram) { p.shaper.Sent(p.config.Rules.Cost(d.Size)) }

func (p *Replay) lose(d Datagram) {
	p.shaper.Lost(p.config.Rules.Cost(d.Size), shaper.ReasonSend)
	p.drop(d, shaper.ReasonSend)
}

func (p *Replay) drop(d Datagram, why shaper.Reason) {
	if p.config.OnDrop != nil {
		p.config.OnDrop(d.Datagram, why)
	}
}

func (d Datagram) clone() Datagram {
	d.Payload = bytes.Clone(d.Payload)
	return d
}
