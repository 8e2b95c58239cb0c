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

	// When few ports are free, the kernel's search for one takes a millisecond or
	// more. Searches then get one part in searchShare of the time, and the rest is
	// for the clients that have a session. Up to searchCredit can be saved up.
	searchShare  = 4
	searchCredit = 200 * time.Millisecond
	// longestSearch is the most that one is charged. More means that we were not running.
	longestSearch = 5 * time.Millisecond
)

// A portShortage begins with a search for a port that fails.
type portShortage struct {
	until      time.Duration // zero if there is none
	nextSearch time.Duration // no search starts before this
	nextNotice time.Duration // nor any notice
}

// dial opens a socket for s, unless too much time has lately gone on searching for ports.
func (t *Table) dial(s *session, upstream netip.AddrPort) (*socket.Conn, error) {
	p := &t.ports
	if p.until == 0 {
		return t.dialOtherPort(s, upstream)
	}
	start := t.now()
	switch {
	case start >= p.until:
		p.until = 0
		t.capacity.Store(int64(t.config.Max))
	case start < p.nextSearch:
		return nil, ErrNoPorts
	}
	conn, err := t.dialOtherPort(s, upstream)
	p.nextSearch = max(p.nextSearch, start-searchCredit) + searchShare*min(t.now()-start, longestSearch)
	return conn, err
}

// dialOtherPort avoids upstream's own port, which the kernel may hand us while a
// server on this machine is down. We would answer ourselves, and keep it from returning.
func (t *Table) dialOtherPort(s *session, upstream netip.AddrPort) (*socket.Conn, error) {
	conn, err := t.group.Dial(upstream, s.receive)
	if err == nil && conn.LocalAddr().Port() == upstream.Port() {
		defer conn.Close()
		return t.group.Dial(upstream, s.receive)
	}
	return conn, err
}

// makeRoomAfter ends sessions if a dial failed for want of a descriptor or a
// port, and reports whether to dial again.
func (t *Table) makeRoomAfter(err error) bool {
	hasSessions := len(t.byFlow) > 0
	switch {
	case isOutOfPorts(err):
		t.halveCapacity()
		return hasSessions
	case hasSessions && (errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)):
		t.evictAndWarn()
		return true
	}
	return false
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
