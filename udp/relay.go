package udp

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/udp/internal/pipeline"
	"github.com/throttle/throttle/udp/internal/session"
	"github.com/throttle/throttle/udp/internal/socket"
)

// A Relay passes datagrams between clients and an upstream server. Make one
// with [Listen], run it with Serve, and end it with Close. Its methods are safe
// for concurrent use.
type Relay struct {
	config            Config
	requests, replies *forwarder
	upstream          upstream
	sessions          *session.Table

	listenerGroup *socket.Group
	listener      *socket.Conn
	replyWriter   socket.Writer

	closing   context.Context // its cause is errClosed, or the output's error
	stop      context.CancelCauseFunc
	serveOnce sync.Once // Close spends it too, and so waits for Serve
	closeOnce sync.Once
}

var errClosed = errors.New("the relay is closed, or has been served before")

// Listen binds the relay's socket and resolves upstream, within ctx. Datagrams
// wait in the kernel until Serve.
func Listen(ctx context.Context, config Config) (*Relay, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	r := &Relay{config: config}
	r.closing, r.stop = context.WithCancelCause(context.Background())
	if err := r.open(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Relay) open(ctx context.Context) (err error) {
	c := &r.config
	r.sessions, err = session.NewTable(session.Config{
		Upstream: r.upstream.addr,
		Reply:    r.receiveReply,
		Notice:   c.Notice,
		Idle:     c.Idle,
		Max:      c.MaxSessions,
		Offload:  !c.NoOffload,
	})
	if err != nil {
		return err
	}
	if r.requests, err = newForwarder(Request, r.requestPipeline(), c.Hooks); err != nil {
		return err
	}
	if r.replies, err = newForwarder(Reply, pipeline.Config{Rules: c.Replies, Send: r.sendReplies}, c.Hooks); err != nil {
		return fmt.Errorf("replies: %w", err)
	}
	pipeline.ShareMemory(r.requests.Pipeline, r.replies.Pipeline)
	if r.listenerGroup, err = socket.NewGroup(!c.NoOffload); err != nil {
		return err
	}
	socket.Pair(r.listenerGroup, r.sessions.Group())
	if err := r.bind(ctx); err != nil || c.Output != nil {
		return err
	}
	r.upstream = upstream{name: c.To, resolver: c.Resolver, listener: r.Addr()}
	return r.upstream.resolve(ctx)
}

func (r *Relay) requestPipeline() pipeline.Config {
	c := &r.config
	if c.Output == nil {
		return pipeline.Config{Rules: c.Requests, Send: r.sessions.Send}
	}
	return pipeline.Config{Rules: c.Requests, Output: c.Output, OutputFailed: r.stop}
}

func (r *Relay) bind(ctx context.Context) error {
	addrs, err := r.config.Listen.lookUp(ctx, r.config.Resolver)
	if err != nil {
		return err
	}
	if addrs[0].Addr().IsMulticast() {
		return fmt.Errorf("cannot listen on %s: the relay does not join multicast groups", r.config.Listen)
	}
	r.listener, err = r.listenerGroup.Listen(addrs[0], r.receiveRequest)
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w", r.config.Listen, rootCause(err))
	}
	return nil
}

func (r *Relay) receiveRequest(payload []byte, client, local netip.AddrPort) {
	r.requests.receive(Datagram{From: client, To: local, Payload: payload})
}

func (r *Relay) receiveReply(payload []byte, client, local netip.AddrPort) {
	r.replies.receive(Datagram{From: local, To: client, Payload: payload})
}

func (r *Relay) sendReplies(batch []socket.Message) {
	for i := range batch {
		batch[i].Conn = r.listener
	}
	r.replyWriter.Send(batch)
}

// Addr returns the address that the relay listens on.
func (r *Relay) Addr() netip.AddrPort { return r.listener.LocalAddr() }

// Serve relays until ctx ends or Close is called, and then returns nil. Nothing
// that a client or upstream does ends it; an error of the Output does. It can be
// called once.
//
// When ctx ends, it lets out what is due within [Config.DrainTime], and drops new
// requests with [shaper.ReasonClosed]. Whatever is left goes on leaving until Close.
func (r *Relay) Serve(ctx context.Context) error {
	err := errClosed
	r.serveOnce.Do(func() { err = r.serve(ctx) })
	return err
}

func (r *Relay) serve(ctx context.Context) error {
	ctx, stopRequests := context.WithCancel(ctx)
	defer stopRequests()
	defer context.AfterFunc(r.closing, stopRequests)()
	// Replies are read for as long as requests leave, so that those are still answered.
	sending, stopReplies := context.WithCancel(r.closing)
	var background sync.WaitGroup
	var repliesErr error
	background.Go(func() { r.upstream.follow(sending, r.config.ResolveEvery, r.config.Notice) })
	background.Go(func() {
		defer stopRequests()
		repliesErr = r.sessions.Group().Serve(sending, r.replies.endBatch)
	})
	err := r.listenerGroup.Serve(ctx, r.requests.endBatch)

	draining, cancel := context.WithTimeout(r.closing, r.config.DrainTime)
	defer cancel()
	var drained sync.WaitGroup
	drained.Go(func() {
		defer cancel()
		_ = r.requests.Drain(draining) // Close accounts for what is left
		stopReplies()
		background.Wait()
		_ = r.replies.Drain(draining)
	})
	// The port stays bound for the replies, so what still reaches it must be counted.
	err = errors.Join(err, r.listenerGroup.Serve(draining, r.requests.discardBatch))
	drained.Wait()

	if cause := context.Cause(r.closing); cause != nil && !errors.Is(cause, errClosed) {
		return cause
	}
	return errors.Join(err, repliesErr)
}

// Close ends Serve, drops what is queued or on a [Link] with [shaper.ReasonClosed],
// and closes every socket. No hook is called after it returns. Its error is always nil.
func (r *Relay) Close() error {
	r.closeOnce.Do(func() {
		r.stop(errClosed)
		r.serveOnce.Do(func() {})
		for _, f := range []*forwarder{r.requests, r.replies} {
			if f != nil {
				f.Close()
			}
		}
		if r.sessions != nil {
			r.sessions.Close()
		}
		if r.listener != nil {
			r.listener.Close()
		}
		if r.listenerGroup != nil {
			r.listenerGroup.Close()
		}
	})
	return nil
}

// A Shaper controls one direction while it runs.
type Shaper interface {
	driver.Control
	// SetLink changes the link. Datagrams in flight keep their times, and a
	// client's later ones do not overtake them.
	SetLink(Link) error
	// Drain returns once nothing is queued or on the link, or with the error of ctx.
	// It does not wait for the deadline of ctx if nothing more is due by then.
	Drain(ctx context.Context) error
}

// Shaper returns the Shaper of one direction, to update, pause, reset or drain it.
func (r *Relay) Shaper(way Direction) Shaper {
	if way == Reply {
		return r.replies
	}
	return r.requests
}
