package udp

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp/internal/pipeline"
)

// A Direction is one of the two ways through a relay.
type Direction uint8

// The directions.
const (
	Request Direction = iota // from a client to upstream
	Reply                    // and back
)

// ErrSend is in the notices about datagrams dropped with [shaper.ReasonSend].
var ErrSend = errors.New("cannot send")

const sendNoticeInterval = 5 * time.Second

// A forwarder is one direction of a relay. It gathers what a socket reader
// receives into batches for a pipeline, and tells the hooks what became of it.
type forwarder struct {
	*pipeline.Pipeline
	way      Direction
	hooks    Hooks
	toStream bool
	received []pipeline.Unit // belongs to the goroutine that reads

	mu        sync.Mutex
	noticedAt time.Time // the last failure to send
}

// newForwarder completes config with the direction and the hooks.
func newForwarder(way Direction, config pipeline.Config, hooks Hooks) (*forwarder, error) {
	f := &forwarder{way: way, hooks: hooks, toStream: config.Output != nil}
	config.IsReply = way == Reply
	config.Failed = f.failed
	if hooks.Forwarded != nil {
		config.Forwarded = func(at time.Time, d Datagram) { hooks.Forwarded(at, way, d) }
	}
	if hooks.Dropped != nil {
		config.Dropped = func(d Datagram, why shaper.Reason) { hooks.Dropped(time.Now(), way, d, why) }
	}
	var err error
	if f.Pipeline, err = pipeline.New(config); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *forwarder) SetLink(link Link) error { return f.Pipeline.SetLink(link) }

func (f *forwarder) receive(d Datagram) {
	f.received = append(f.received, pipeline.Unit{Datagram: d, Size: len(d.Payload)})
}

func (f *forwarder) endBatch() {
	f.Handle(f.received)
	f.received = f.received[:0]
}

func (f *forwarder) discardBatch() {
	for _, u := range f.received {
		f.Discard(u, shaper.ReasonClosed)
	}
	f.received = f.received[:0]
}

func (f *forwarder) failed(d Datagram, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.noticedAt) < sendNoticeInterval {
		return
	}
	f.noticedAt = time.Now()
	var route string
	switch {
	case f.way == Reply:
		route = "back to " + d.To.String()
	case f.toStream:
		route = "from " + d.From.String() + " to the output"
	default:
		route = "from " + d.From.String() + " upstream"
	}
	f.hooks.Notice(fmt.Errorf("%w a %d-byte datagram %s: %w", ErrSend, len(d.Payload), route, rootCause(err)))
}
