package udp

import (
	"cmp"
	"errors"
	"net"
	"reflect"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp/internal/session"
)

// The defaults of a [Config].
const (
	DefaultIdle         = time.Minute
	DefaultMaxSessions  = session.DefaultMax
	DefaultResolveEvery = 5 * time.Second
)

// Config describes a [Relay]. Only Listen, and To or Output, are required.
type Config struct {
	// Listen is where clients send. With port 0, the system picks one.
	Listen Addr
	// To is the upstream server.
	To Addr
	// Output, in place of To, gets the requests. An error of it ends Serve.
	Output Output

	// Requests limits what clients send, and Replies what comes back. A Key
	// sees a reply with its addresses swapped, so that it names the client.
	Requests, Replies Rules

	// DrainTime is how long Serve, told to stop, goes on letting out what waits
	// in the queues and on the links.
	DrainTime time.Duration

	// Idle ends a session that has carried nothing, either way, for this long.
	Idle time.Duration
	// MaxSessions is how many may be open; one more ends the one that has been
	// idle longest. It is lowered to what the descriptor limit allows, and
	// for up to a minute when the host runs out of ports.
	MaxSessions int

	// Resolver looks up names, and is asked about To again every ResolveEvery.
	// The default is [net.DefaultResolver].
	Resolver     Resolver
	ResolveEvery time.Duration

	// NoOffload turns off GRO and GSO, with which Linux moves many datagrams as one buffer.
	NoOffload bool

	Hooks
}

// Hooks tell what a [Relay] does. Each may be nil. They are called from several
// goroutines at once, hold up traffic while they run, and must neither keep a
// payload nor close the Relay.
type Hooks struct {
	// Forwarded gets each datagram that was sent.
	Forwarded func(at time.Time, way Direction, d Datagram)
	// Dropped gets each datagram that was not.
	Dropped func(at time.Time, way Direction, d Datagram, why shaper.Reason)
	// Notice gets trouble that the relay lives through: upstream has moved or
	// no longer resolves, its refusals begin or end, sends fail ([ErrSend], at
	// most every few seconds), or sessions or ports have run out.
	Notice func(error)
}

// Errors that [Hooks.Notice] may get, wrapped.
var (
	// ErrSessionsFull comes once, when the first session is ended to make room.
	ErrSessionsFull = session.ErrFull
	// ErrNoPorts comes when the cap on sessions is lowered for want of ports.
	ErrNoPorts = session.ErrNoPorts
	// ErrRefused comes when upstream's host begins to answer that nothing listens.
	ErrRefused = session.ErrRefused
)

func (c Config) withDefaults() (Config, error) {
	switch {
	case c.Output != nil && (c.To != Addr{} || c.Idle != 0 || c.MaxSessions != 0 || !reflect.ValueOf(c.Replies).IsZero()):
		return c, errors.New("a relay with an output has no upstream, sessions or replies")
	case c.Output == nil && c.To.Port == 0:
		return c, errors.New("the upstream address needs a port other than 0")
	case c.Idle < 0 || c.MaxSessions < 0 || c.ResolveEvery < 0 || c.DrainTime < 0:
		return c, errors.New("a time, or the number of sessions, is negative")
	case c.Requests.Block || c.Replies.Block || c.Requests.CallerClock || c.Replies.CallerClock:
		return c, errors.New("a relay runs on the real clock and cannot block its senders: give it a queue")
	}
	c.Idle = cmp.Or(c.Idle, DefaultIdle)
	c.ResolveEvery = cmp.Or(c.ResolveEvery, DefaultResolveEvery)
	if c.Resolver == nil {
		c.Resolver = net.DefaultResolver
	}
	if c.Notice == nil {
		c.Notice = func(error) {}
	}
	return c, nil
}
