package udp

import (
	"container/heap"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/throttle/throttle/udp/internal/socket"
)

// ErrSessionsFull is in the notice about the first session that is ended to make room.
var ErrSessionsFull = errors.New("sessions are full")

// A flow is a client and the address of ours that it writes to.
type flow struct{ client, local netip.AddrPort }

// A session is a flow's own socket to upstream, which tells its replies from all others.
type session struct {
	flow
	conn     *socket.Conn
	receive  socket.Receiver
	upstream netip.AddrPort
	used     atomic.Int64  // when a datagram last passed either way, on the table's clock
	filed    time.Duration // what used was when the session took its place in byAge
}

// A sessionTable sends clients' datagrams upstream, and opens and ends their sessions.
type sessionTable struct {
	group    *socket.Group
	upstream *upstream
	reply    func(Datagram)
	notify   func(error)
	idle     time.Duration
	capacity int
	epoch    time.Time

	open, opened, evicted atomic.Int64

	mu     sync.Mutex
	writer socket.Writer
	byFlow map[flow]*session
	byAge  byAge
	spare  *session    // the last one ended, so that a stream of new clients makes no garbage
	expiry *time.Timer // runs only while there are sessions
}

func (t *sessionTable) now() time.Duration { return time.Since(t.epoch) }

// send sends each message through the session of its Peer and Local, or sets its Err.
func (t *sessionTable) send(batch []socket.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, upstream := t.now(), t.upstream.addr()
	var s *session
	unsent := 0
	for i := range batch {
		m := &batch[i]
		if f := (flow{m.Peer, m.Local}); s == nil || s.flow != f {
			if s = t.byFlow[f]; s == nil || s.upstream != upstream {
				t.writer.Send(batch[unsent:i]) // first, as connecting may close one of their sockets
				unsent, now = i, t.now()
				if s, m.Err = t.connect(f, upstream); m.Err != nil {
					unsent++
					continue
				}
			}
			s.used.Store(int64(now))
		}
		m.Conn = s.conn
	}
	t.writer.Send(batch[unsent:])
}

// connect opens a session, or moves one to upstream's new address.
func (t *sessionTable) connect(f flow, upstream netip.AddrPort) (*session, error) {
	s := t.byFlow[f]
	if s == nil {
		s = t.newSession(f)
	}
	conn, err := t.dial(s, upstream)
	if isShortage(err) && len(t.byAge) > 0 {
		t.evict()
		t.spare = nil // it may be s itself
		conn, err = t.dial(s, upstream)
	}
	if err != nil {
		return nil, err
	}
	if t.byFlow[f] == s {
		s.conn.Close()
	} else {
		t.admit(s)
	}
	s.conn, s.upstream = conn, upstream
	return s, nil
}

func (t *sessionTable) newSession(f flow) *session {
	s := t.spare
	if t.spare = nil; s == nil {
		s = new(session)
		s.receive = t.receiver(s)
	}
	s.flow, s.filed = f, t.now()
	return s
}

func (t *sessionTable) receiver(s *session) socket.Receiver {
	return func(payload []byte, _, _ netip.AddrPort) {
		t.reply(Datagram{From: s.local, To: s.client, Payload: payload})
		s.used.Store(int64(t.now()))
	}
}

func (t *sessionTable) dial(s *session, upstream netip.AddrPort) (*socket.Conn, error) {
	conn, err := t.group.Dial(upstream, s.receive)
	if err == nil && conn.LocalAddr().Port() == upstream.Port() {
		// While a server on this machine is down, the kernel may hand us its
		// port. We would answer ourselves, and keep the server from returning.
		defer conn.Close()
		return t.group.Dial(upstream, s.receive)
	}
	return conn, err
}

// isShortage reports whether err is a lack of descriptors or of ports.
func isShortage(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == syscall.EMFILE || errno == syscall.ENFILE || errno == syscall.EAGAIN
}

func (t *sessionTable) admit(s *session) {
	if len(t.byAge) >= t.capacity {
		t.evict()
	}
	t.byFlow[s.flow] = s
	heap.Push(&t.byAge, s)
	t.opened.Add(1)
	t.open.Add(1)
	if t.expiry == nil {
		t.expiry = time.AfterFunc(t.idle, t.expire)
	}
}

func (t *sessionTable) evict() {
	t.end(t.byAge.idlest())
	if t.evicted.Add(1) == 1 {
		t.notify(fmt.Errorf("%w at %d: each new client now ends the one that has been idle longest", ErrSessionsFull, len(t.byAge)+1))
	}
}

// end closes the session that idlest has just returned.
func (t *sessionTable) end(s *session) {
	heap.Pop(&t.byAge)
	delete(t.byFlow, s.flow)
	s.conn.Close()
	t.open.Add(-1)
	t.spare = s
}

func (t *sessionTable) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.byAge) == 0 {
		t.expiry = nil
		return
	}
	// One at a time, so that thousands ending together do not hold up sending.
	s := t.byAge.idlest()
	left := t.idle - (t.now() - s.filed)
	if left <= 0 {
		t.end(s)
	}
	t.expiry.Reset(left)
}

// close closes every socket, and leaves the counts as they were.
func (t *sessionTable) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expiry != nil {
		t.expiry.Stop()
	}
	for _, s := range t.byAge {
		s.conn.Close()
	}
	t.byFlow, t.byAge = nil, nil
}
