package udp

import (
	"github.com/throttle/throttle/udp/internal/link"
	"github.com/throttle/throttle/udp/internal/rules"
)

// These types are defined below this package, which shares them with package capture.
type (
	// A Datagram is a Payload with its addresses, From and To. In a relay, one
	// address is the client's and the other is the one that the client wrote to.
	Datagram = rules.Datagram

	// A Key says which limit a datagram is charged to: [ByIP], for example. It may
	// build its result in scratch, which is empty, or return part of the payload.
	Key = rules.Key

	// Rules say how the datagrams that go one way are treated. The zero value lets
	// all pass. The fields are an embedded shaper.Config, with the limits and the
	// queue; a Key; Networks that have limits of their own; Pass, which exempts a
	// payload; the Overhead that is added to each size; and a Link.
	Rules = rules.Rules

	// A Link emulates a bad network after the limits, with Latency, Jitter and
	// Loss. One Seed always loses the same datagrams. The zero value does nothing.
	Link = link.Config
)

// MaxOverhead is the largest Overhead of [Rules].
const MaxOverhead = rules.MaxOverhead

// ReasonLoss is given for a datagram that a [Link] loses.
const ReasonLoss = link.ReasonLoss
