package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/internal/pipeline"
	"github.com/throttle/throttle/udp/internal/session"
	"github.com/throttle/throttle/udp/internal/socket"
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
	// Port, unless zero, leaves out the datagrams that go to any other port.
	Port uint16
	// BothWays sends replies too. Without it, only the side of each conversation
	// that spoke first is sent.
	BothWays bool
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
	// OnNotice, unless nil, hears of trouble that the replay lives through, such
	// as nothing listening at To.
	OnNotice func(error)
	// OnDrop, unless nil, hears of each drop, possibly on several goroutines.
	OnDrop func(udp.Datagram, shaper.Reason)
}

// A Replay sends the payloads of a capture through a limit, in real time and in
// the capture's order. Each flow in the capture gets a socket of its own. What
// the server sends back is discarded.
type Replay struct {
	driver.Control
	config   ReplayConfig
	pipeline *pipeline.Pipeline
	sessions *session.Table
	sendErr  error // the first
}

// NewReplay checks config. It opens no socket.
func NewReplay(config ReplayConfig) (*Replay, error) {
	config.Speed = cmp.Or(config.Speed, 1)
	config.Loops = cmp.Or(config.Loops, 1)
	config.To = socket.Unmap(config.To)
	switch {
	case !config.To.IsValid() || config.To.Port() == 0:
		return nil, errors.New("the address to send to needs a port other than 0")
	case !(config.Speed > 0) || config.Loops < 0:
		return nil, errors.New("the speed and the number of loops must be above zero")
	}
	p := &Replay{config: config}
	path := pipeline.Config{
		Rules:   config.Rules,
		Send:    func(batch []socket.Message) { p.sessions.Send(batch) },
		Dropped: config.OnDrop,
		Failed:  func(_ udp.Datagram, err error) { p.sendErr = cmp.Or(p.sendErr, err) },
	}
	if config.Speed >= MaxSpeed {
		path.Rules.Block = true
		path.InSteps = true
		path.MinSize = readAheadShare
	}
	var err error
	if p.pipeline, err = pipeline.New(path); err != nil {
		return nil, err
	}
	p.Control = p.pipeline
	return p, nil
}

// Run plays the capture and lets the queue out. It can be called once. To be
// looped, a capture of more than 96 MiB must be an
// [io.Seeker]. The Summary is of one loop.
// The error is that of the input or of ctx, or else of the first failed send.
func (p *Replay) Run(ctx context.Context, capture io.Reader) (summary Summary, err error) {
	c := &p.config
	p.sessions, err = session.NewTable(session.Config{
		Upstream: func() netip.AddrPort { return c.To }, Notice: c.OnNotice, Offload: !c.NoOffload, InOrder: true,
	})
	if err != nil {
		p.pipeline.Close()
		return Summary{}, err
	}
	defer p.sessions.Close()
	defer context.AfterFunc(ctx, p.pipeline.Close)() // frees a player that waits for the limit

	player := &player{
		ctx: ctx, pipeline: p.pipeline, speed: c.Speed, onStart: c.OnStart, onLongGap: c.OnLongGap,
		visitor: visitor{port: c.Port, skipReplies: !c.BothWays, anyTimes: c.Speed >= MaxSpeed},
	}
	summary, err = player.playLoops(capture, c.Loops)
	err = cmp.Or(err, p.pipeline.Drain(ctx), ctx.Err())
	p.pipeline.Close()
	if err == nil && p.sendErr != nil {
		err = fmt.Errorf("cannot send to %s: %w", c.To, p.sendErr)
	}
	return summary, err
}
