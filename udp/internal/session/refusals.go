package session

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// ErrRefused is in the notice that refusals have begun.
var ErrRefused = errors.New("nothing listens")

// refusalWait is how long a datagram must go unrefused to show that the server
// is back. It is above a second, as Linux sends another host one ICMP error a second.
const refusalWait = 1200 * time.Millisecond

// refusals counts the ICMP errors that say "port unreachable", and tells when
// they begin and end.
type refusals struct {
	upstream func() netip.AddrPort
	notice   func(error)
	count    atomic.Int64
	ongoing  atomic.Bool

	mu        sync.Mutex
	unrefused time.Time // when the first datagram since the last refusal was sent, if one was
}

func (r *refusals) add() {
	r.count.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unrefused = time.Time{}
	if !r.ongoing.Swap(true) {
		r.notice(fmt.Errorf("%w at %s: what is sent there is lost", ErrRefused, r.upstream()))
	}
}

// sending is called before each batch.
func (r *refusals) sending() {
	if !r.ongoing.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unrefused.IsZero() {
		r.unrefused = time.Now()
	} else if time.Since(r.unrefused) >= refusalWait && r.ongoing.Swap(false) {
		r.notice(fmt.Errorf("%s takes datagrams again", r.upstream()))
	}
}
