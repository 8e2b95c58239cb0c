package session

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"syscall"
	"time"

	"github.com/throttle/throttle/udp/internal/socket"
)

// ErrNoPorts is in the notice that the cap on sessions is lowered, and is the
// error of a datagram for which no session could be opened.
var ErrNoPorts = errors.New("this host has no ephemeral port left")

const (
	// A lowered cap stands for shortagePerSession times its size, within these
	// bounds, before the full one is tried again. A small cap means that others
	// took the ports, and it would cost clients their replies once they are back.
	shortagePerSession = 10 * time.Millisecond
	shortestShortage   = time.Second
	longestShortage    = time.Minute

	// searchPause follows a search for a port that fails even though sessions were
	// ended for it. Each takes a millisecond or more, which those with a session need.
	searchPause = 100 * time.Millisecond
)

// A portShortage begins with a search for a port that fails.
type portShortage struct {
	until      time.Duration // the cap is lowered
	nextSearch time.Duration // no search starts before this
	nextNotice time.Duration // nor any notice
}

// dial opens a socket for s. For want of a descriptor or a port, it ends sessions and tries again.
func (t *Table) dial(s *session, upstream netip.AddrPort) (*socket.Conn, error) {
	switch now := t.now(); {
	case now < t.ports.nextSearch:
		return nil, ErrNoPorts
	case now >= t.ports.until:
		t.capacity.Store(int64(t.config.Max))
	}
	conn, err := t.dialOtherPort(s, upstream)
	switch {
	case isOutOfPorts(err):
		t.halveCapacity()
	case len(t.byFlow) > 0 && (errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)):
		t.evictAndWarn()
	default:
		return conn, err
	}
	if conn, err = t.dialOtherPort(s, upstream); isOutOfPorts(err) {
		t.ports.nextSearch = t.now() + searchPause
		return nil, ErrNoPorts
	}
	return conn, err
}

// dialOtherPort avoids upstream's own port, which the kernel may hand us while a
// server on this machine is down. We would answer ourselves, and keep it from returning.
func (t *Table) dialOtherPort(s *session, upstream netip.AddrPort) (*socket.Conn, error) {
	receive := func(payload []byte, _, _ netip.AddrPort) {
		t.config.Reply(payload, s.client, s.local)
		s.used.Store(int64(t.now()))
	}
	conn, err := t.group.Dial(upstream, receive)
	if err == nil && conn.LocalAddr().Port() == upstream.Port() {
		defer conn.Close()
		return t.group.Dial(upstream, receive)
	}
	return conn, err
}

// halveCapacity gives up half of our ports. Other programs then find some, and
// so do our own searches, which are quick again.
func (t *Table) halveCapacity() {
	p, now := &t.ports, t.now()
	capacity := max(len(t.byFlow)/2, 1)
	for len(t.byFlow) >= capacity {
		t.evict()
	}
	t.capacity.Store(int64(capacity))
	p.until = now + min(max(time.Duration(capacity)*shortagePerSession, shortestShortage), longestShortage)
	if now >= p.nextNotice {
		p.nextNotice = now + longestShortage
		t.hasWarned = true
		t.config.Notice(fmt.Errorf("%w: lowering the cap on sessions to %d for now", ErrNoPorts, capacity))
	}
}

// isOutOfPorts knows each system's error for it. On Linux, EADDRNOTAVAIL means something else.
func isOutOfPorts(err error) bool {
	return errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EADDRINUSE) ||
		runtime.GOOS != "linux" && errors.Is(err, syscall.EADDRNOTAVAIL)
}
