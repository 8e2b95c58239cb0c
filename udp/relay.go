package udp

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp/internal/socket"
)

// A Relay passes datagrams between clients and an upstream server. Make one
// with [Listen], run it with Serve, and end it with Close. Its methods are safe
// for concurrent use.
type Relay struct {
	config            Config
	requests, replies *lane
	upstream          upstream
	sessions          sessionTable

	front, back *socket.Group // the listener; the sessions' sockets
	listener    *socket.Conn
	replyWriter socket.Writer

	closing   context.Context
	stop      context.CancelFunc
	serveOnce sync.Once // Close spends it too, and so waits for Serve
	closeOnce sync.Once
}

// Listen binds the relay's socket and resolves upstream, within ctx. Datagrams
// wait in the kernel until Serve.
func Listen(ctx context.Context, config Config) (*Relay, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	r := &Relay{config: config}
	socket.Reserve(config.MaxSessions)
	r.closing, r.stop = context.WithCancel(context.Background())
	if err := r.open(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Relay) open(ctx context.Context) (err error) {
	c := &r.config
	if r.requests, err = newLane(Request, c.Requests, c.Hooks, r.sessions.send); err != nil {
		return err
	}
	if r.replies, err = newLane(Reply, c.Replies, c.Hooks, r.sendReplies); err != nil {
		return fmt.Errorf("replies: %w", err)
	}
	if r.front, err = socket.NewGroup(!c.NoOffload); err != nil {
		return err
	}
	if r.back, err = socket.NewGroup(!c.NoOffload); err != nil {
		return err
	}
	if err := r.bind(ctx); err != nil {
		return err
	}
	r.upstream = upstream{name: c.To, resolver: c.Resolver, listener: r.Addr()}
	r.sessions = sessionTable{
		group: r.back, upstream: &r.upstream, reply: r.replies.receive, notify: c.Notice,
		idle: c.Idle, capacity: c.MaxSessions, epoch: time.Now(), byFlow: map[flow]*session{},
	}
	return r.upstream.resolve(ctx)
}

func (r *Relay) bind(ctx context.Context) error {
	addrs, err := r.config.Listen.lookUp(ctx, r.config.Resolver)
	if err != nil {
		return err
	}
	if addrs[0].Addr().IsMulticast() {
		return fmt.Errorf("cannot listen on %s: the relay does not join multicast groups", r.config.Listen)
	}
	r.listener, err = r.front.Listen(addrs[0], func(payload []byte, client, local netip.AddrPort) {
		r.requests.receive(Datagram{From: client, To: local, Payload: payload})
	})
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w", r.config.Listen, rootCause(err))
	}
	return nil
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
// that a client or upstream does ends it. It can be called once.
//
// Queued datagrams go on leaving until Close. To see them all out, call Drain
// on the Shapers in between.
func (r *Relay) Serve(ctx context.Context) error {
	err := errors.New("the relay is closed, or has been served before")
	r.serveOnce.Do(func() {
		var resolving sync.WaitGroup
		defer resolving.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(r.closing, cancel)()
		resolving.Go(func() { r.upstream.follow(ctx, r.config.ResolveEvery, r.config.Notice) })
		err = socket.ServeBoth(ctx, r.front, r.requests.endBatch, r.back, r.replies.endBatch)
	})
	return err
}

// Close ends Serve, drops what is queued with [shaper.ReasonClosed], and closes
// every socket. No hook is called after it returns. Its error is always nil.
func (r *Relay) Close() error {
	r.closeOnce.Do(func() {
		r.stop()
		r.serveOnce.Do(func() {})
		for _, l := range []*lane{r.requests, r.replies} {
			if l != nil {
				l.close()
			}
		}
		r.sessions.close()
		if r.listener != nil {
			r.listener.Close()
		}
		for _, g := range []*socket.Group{r.front, r.back} {
			if g != nil {
				g.Close()
			}
		}
	})
	return nil
}

// Shaper returns the Shaper of one direction, to update, pause, reset or drain
// it. Only the relay may hand it datagrams.
func (r *Relay) Shaper(way Direction) *shaper.Shaper[Datagram] {
	if way == Reply {
		return r.replies.shaper
	}
	return r.requests.shaper
}
