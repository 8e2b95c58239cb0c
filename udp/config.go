package udp

import (
	"cmp"
	"errors"
	"net"
	"time"

	"github.com/throttle/throttle/shaper"
)

// The defaults of a [Config].
const (
	DefaultIdle         = time.Minute
	DefaultMaxSessions  = 16384
	DefaultResolveEvery = 5 * time.Second
)

// Config describes a [Relay]. Only Listen and To are required.
type Config struct {
	// Listen is where clients send. With port 0, the system picks one.
	Listen Addr
	// To is the upstream server.
	To Addr

	// Requests limits what clients send, and Replies what comes back. A Key
	// sees a reply with its addresses swapped, so that it names the client.
	Requests, Replies Rules

	// Idle ends a session that has carried nothing, either way, for this long.
	Idle time.Duration
	// MaxSessions is how many may be open; one more ends the one that has been
	// idle longest. It is lowered to what the descriptor limit allows.
	MaxSessions int

	// Resolver looks up names, and is asked about To again every ResolveEvery.
	// The default is [net.DefaultResolver].
	Resolver     Resolver
	ResolveEvery time.Duration

	// NoOffload turns off GRO and GSO, with which Linux moves datagrams in trains.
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
	// no longer resolves, sends fail ([ErrSend], at most every few seconds), or
	// sessions have run out ([ErrSessionsFull], once).
	Notice func(error)
}

// A Direction is one of the two ways through a relay.
type Direction uint8

// The directions.
const (
	Request Direction = iota // from a client to upstream
	Reply                    // and back
)

func (c Config) withDefaults() (Config, error) {
	switch {
	case c.To.Port == 0:
		return c, errors.New("the upstream address needs a port other than 0")
	case c.Idle < 0 || c.MaxSessions < 0 || c.ResolveEvery < 0:
		return c, errors.New("the idle time, the number of sessions or the time between look-ups is negative")
	case c.Requests.Block || c.Replies.Block || c.Requests.CallerClock || c.Replies.CallerClock:
		return c, errors.New("a relay runs on the real clock and cannot block its senders: give it a queue")
	}
	c.Idle = cmp.Or(c.Idle, DefaultIdle)
	c.MaxSessions = min(cmp.Or(c.MaxSessions, DefaultMaxSessions), mostSessions())
	c.ResolveEvery = cmp.Or(c.ResolveEvery, DefaultResolveEvery)
	if c.Resolver == nil {
		c.Resolver = net.DefaultResolver
	}
	if c.Notice == nil {
		c.Notice = func(error) {}
	}
	return c, nil
}
