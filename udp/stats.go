package udp

import "github.com/throttle/throttle/shaper"

// Stats is a relay's account.
type Stats struct {
	Requests, Replies Traffic
	Sessions          Sessions
}

// Traffic is the account of one direction. Its bytes include [Rules.Overhead].
type Traffic struct {
	shaper.Stats
	// KernelOverflows counts what the kernel dropped before the relay could read
	// it, which is in no other count. A train that came by GRO counts once. It
	// stays zero except on Linux.
	KernelOverflows int64
}

// Sessions counts the clients' sockets to upstream.
type Sessions struct {
	Open    int64 // now, or when the relay was closed
	Max     int64 // the cap in force
	Opened  int64 // ever
	Evicted int64 // ended early, to make room
}

// Stats returns the counts so far.
func (r *Relay) Stats() Stats {
	t := &r.sessions
	return Stats{
		Requests: Traffic{r.requests.shaper.Stats(), r.front.Overflows()},
		Replies:  Traffic{r.replies.shaper.Stats(), r.back.Overflows()},
		Sessions: Sessions{Open: t.open.Load(), Max: int64(t.capacity), Opened: t.opened.Load(), Evicted: t.evicted.Load()},
	}
}
