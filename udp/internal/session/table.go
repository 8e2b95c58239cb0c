// Package session sends each flow's datagrams to one server through a socket of
// the flow's own, so that the server can tell flows apart and answer each.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/udp/internal/schedule"
	"github.com/throttle/throttle/udp/internal/socket"
)

// DefaultMax is the default of [Config.Max].
const DefaultMax = 16384

// ErrFull is in the notice about the first session that is ended to make room.
var ErrFull = errors.New("sessions are full")

// Config describes a Table. Only Upstream is required.
type Config struct {
	// Upstream returns the server's address. If that changes, each session
	// follows with its next datagram.
	Upstream func() netip.AddrPort
	// Reply gets what the server sends back, while the caller serves the Table's
	// Group. If it is nil, the Table reads replies itself and discards them.
	Reply socket.Receiver
	// Notice gets trouble that the Table lives through.
	Notice func(error)
	// Idle, unless zero, ends a session that has carried nothing for this long.
	Idle time.Duration
	// Max is how many sessions may be open. It is lowered to what the descriptor limit allows.
	Max int
	// Offload allows GRO and GSO.
	Offload bool
	// InOrder keeps the order of a batch across flows too, at some cost in speed.
	InOrder bool
}

// Stats are the counts of a Table.
type Stats struct {
	Open, Max, Opened, Evicted int64
	Refusals                   int64 // how often the server's host said that nothing listens
}

// A flow is a client and the address that it writes to.
type flow struct{ client, local netip.AddrPort }

type session struct {
	flow
	conn     *socket.Conn
	upstream netip.AddrPort
	used     atomic.Int64 // when a datagram last passed either way, on the table's clock
}

// A Table opens and ends sessions. It is safe for concurrent use.
type Table struct {
	config      Config
	group       *socket.Group
	epoch       time.Time
	refusals    refusals
	stopReading func() // if the Table reads replies itself

	open, opened, evicted atomic.Int64
	capacity              atomic.Int64 // config.Max, or less while ports are short

	mu        sync.Mutex
	writer    socket.Writer
	byFlow    map[flow]*session
	byAge     schedule.Queue[*session] // each under a time at which it was used, perhaps not the latest
	expiry    *time.Timer              // runs only while there are sessions
	ports     portShortage
	hasWarned bool // that the table is full
}

// NewTable returns an empty Table, which must be closed.
func NewTable(config Config) (*Table, error) {
	group, err := socket.NewGroup(config.Offload)
	if err != nil {
		return nil, err
	}
	config.Max = min(cmp.Or(config.Max, DefaultMax), mostSessions())
	if config.Notice == nil {
		config.Notice = func(error) {}
	}
	socket.Reserve(config.Max)
	t := &Table{config: config, group: group, epoch: time.Now(), byFlow: map[flow]*session{}}
	t.capacity.Store(int64(config.Max))
	t.writer.InOrder = config.InOrder
	t.refusals = refusals{upstream: config.Upstream, notice: config.Notice}
	group.OnRefusal = t.refusals.add
	if config.Reply == nil {
		t.discardReplies()
	}
	return t, nil
}

// discardReplies reads the sockets, which is also how refusals are heard of.
func (t *Table) discardReplies() {
	t.config.Reply = func([]byte, netip.AddrPort, netip.AddrPort) {}
	ctx, cancel := context.WithCancel(context.Background())
	var reading sync.WaitGroup
	reading.Go(func() { _ = t.group.Serve(ctx, func() {}) }) // sending works without it
	t.stopReading = func() {
		cancel()
		reading.Wait()
	}
}

// Group returns the sessions' sockets.
func (t *Table) Group() *socket.Group { return t.group }

// Stats returns the counts so far.
func (t *Table) Stats() Stats {
	return Stats{
		Open: t.open.Load(), Max: t.capacity.Load(), Opened: t.opened.Load(), Evicted: t.evicted.Load(),
		Refusals: t.refusals.count.Load(),
	}
}

func (t *Table) now() time.Duration { return time.Since(t.epoch) }

// Send sends each message through the session of its Peer and Local, or sets its Err.
func (t *Table) Send(batch []socket.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refusals.sending()
	now, upstream := t.now(), t.config.Upstream()
	var s *session
	unsent := 0
	for i := range batch {
		m := &batch[i]
		if f := (flow{m.Peer, m.Local}); s == nil || s.flow != f {
			if s = t.byFlow[f]; s == nil || s.upstream != upstream {
				t.writer.Send(batch[unsent:i]) // first, as connecting may close one of their sockets
				unsent = i
				if s, m.Err = t.connect(f, upstream); m.Err != nil {
					unsent++
					continue
				}
				now = t.now()
			}
			s.used.Store(int64(now))
		}
		m.Conn = s.conn
	}
	t.writer.Send(batch[unsent:])
}

// connect opens a session, or moves one to upstream's new address.
func (t *Table) connect(f flow, upstream netip.AddrPort) (*session, error) {
	s := t.byFlow[f]
	if s == nil {
		s = &session{flow: f}
	}
	conn, err := t.dial(s, upstream)
	if err != nil {
		return nil, err
	}
	if t.byFlow[f] == s { // dialing may have ended it
		s.conn.Close()
	} else {
		t.admit(s)
	}
	s.conn, s.upstream = conn, upstream
	return s, nil
}

func (t *Table) admit(s *session) {
	if int64(len(t.byFlow)) >= t.capacity.Load() {
		t.evictAndWarn()
	}
	t.byFlow[s.flow] = s
	now := t.now()
	s.used.Store(int64(now))
	t.byAge.Push(now, s)
	t.opened.Add(1)
	t.open.Add(1)
	if t.expiry == nil && t.config.Idle > 0 {
		t.expiry = time.AfterFunc(t.config.Idle, t.expire)
	}
}

func (t *Table) evictAndWarn() {
	if !t.hasWarned {
		t.hasWarned = true
		t.config.Notice(fmt.Errorf("%w at %d: each new client now ends the one that has been idle longest", ErrFull, len(t.byFlow)))
	}
	t.evict()
}

// takeIdlest removes the session that was used longest ago from byAge, which must
// not be empty. Sessions move to their right place there only now, so that using
// one costs an atomic store and no lock.
func (t *Table) takeIdlest() (*session, time.Duration) {
	// Bounded, since replies may keep refreshing every session.
	for tries := t.byAge.Len(); ; tries-- {
		sortedAt, s := t.byAge.Pop()
		used := time.Duration(s.used.Load())
		if used <= sortedAt || tries == 0 {
			return s, used
		}
		t.byAge.Push(used, s)
	}
}

func (t *Table) evict() {
	idlest, _ := t.takeIdlest()
	t.end(idlest)
	t.evicted.Add(1)
}

// end closes the session that takeIdlest has just returned.
func (t *Table) end(s *session) {
	delete(t.byFlow, s.flow)
	s.conn.Close()
	t.open.Add(-1)
}

func (t *Table) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.byFlow) == 0 {
		t.expiry = nil
		return
	}
	// One at a time, so that thousands ending together do not hold up sending.
	s, used := t.takeIdlest()
	left := t.config.Idle - (t.now() - used)
	if left <= 0 {
		t.end(s)
	} else {
		t.byAge.Push(used, s)
	}
	t.expiry.Reset(left)
}

// Close closes every socket, and leaves the counts as they were. A caller that
// serves the Group must have stopped. No notice comes afterwards.
func (t *Table) Close() {
	if t.stopReading != nil {
		t.stopReading()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expiry != nil {
		t.expiry.Stop()
	}
	for _, s := range t.byFlow {
		s.conn.Close()
	}
	t.byFlow = nil
	t.byAge = schedule.Queue[*session]{}
	t.group.Close()
}
