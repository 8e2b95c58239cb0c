package capture

import (
	"hash/maphash"
	"net/netip"
)

// maxConversations is how many recent ones are sure to be remembered. Twice as
// many take about 20 MB.
const maxConversations = 1 << 18

type flow struct{ from, to netip.AddrPort }

// conversations tells requests from replies: of two addresses and ports, the
// one that spoke first is the client.
type conversations struct {
	seed maphash.Seed
	// These hold hashes of the flows that spoke first. When recent is full it
	// becomes older, so only conversations that have long been silent are forgotten.
	recent, older map[uint64]bool
}

func newConversations() *conversations {
	return &conversations{seed: maphash.MakeSeed(), recent: map[uint64]bool{}}
}

// isReply takes datagrams in time order.
func (c *conversations) isReply(from, to netip.AddrPort) bool {
	forward := maphash.Comparable(c.seed, flow{from, to})
	if c.recent[forward] {
		return false
	}
	backward := maphash.Comparable(c.seed, flow{to, from})
	switch {
	case c.recent[backward]:
		return true
	case c.older[backward]:
		c.remember(backward)
		return from != to
	}
	c.remember(forward)
	return false
}

func (c *conversations) remember(first uint64) {
	if len(c.recent) == maxConversations {
		c.older = c.recent
		c.recent = map[uint64]bool{}
	}
	c.recent[first] = true
}
