package capture

import (
	"net/netip"

	"github.com/throttle/throttle/udp/internal/link"
)

// maxConversations is how many recent ones are sure to be remembered. Twice as
// many take about 20 MB.
const maxConversations = 1 << 18

// conversations tells requests from replies: of two addresses and ports, the
// one that spoke first is the client.
type conversations struct {
	// These hold the flows that spoke first. When recent is full it
	// becomes older, so only conversations that have long been silent are forgotten.
	recent, older map[link.Flow]bool
}

// isReply takes datagrams in time order, each with the flow from its sender.
func (c *conversations) isReply(forward link.Flow, from, to netip.AddrPort) bool {
	if c.recent[forward] {
		return false
	}
	backward := link.FlowOf(to, from)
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

func (c *conversations) remember(first link.Flow) {
	if c.recent == nil || len(c.recent) == maxConversations {
		c.older = c.recent
		c.recent = map[link.Flow]bool{}
	}
	c.recent[first] = true
}
