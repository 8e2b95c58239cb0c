package udp

import "github.com/throttle/throttle/shaper"

// Stats is a relay's account.
type Stats struct {
	Requests, Replies Traffic
	Sessions          Sessions
	// Refusals is how often upstream's host has answered that nothing listens.
	// Those datagrams count as forwarded. One answer can stand for many of them.
	Refusals int64
}

// Traffic is the account of one direction. Its bytes include the Overhead of
// its [Rules], and what is on a [Link] counts as queued.
type Traffic struct {
	shaper.Stats
	// KernelOverflows counts what the kernel dropped before the relay could read
	// it, which is in no other count. Datagrams that GRO had joined count once.
	// It stays zero except on Linux.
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
	s := r.sessions.Stats()
	return Stats{
		Requests: Traffic{r.requests.Stats(), r.listenerGroup.Overflows()},
		Replies:  Traffic{r.replies.Stats(), r.sessions.Group().Overflows()},
		Sessions: Sessions{Open: s.Open, Max: s.Max, Opened: s.Opened, Evicted: s.Evicted},
		Refusals: s.Refusals,
	}
}
