package udp

import (
	"time"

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
	// all pass. The fields are:
	//
	//	shaper.Config                       // the limits, the queue and the drop policy
	//	Key      Key                        // makes the limits apply to each key
	//	BySender bool                       // the names in LimitsFor match the sender's address, not the key
	//	Pass     func(payload []byte) bool  // exempts a datagram: it overtakes, and is not charged
	//	Overhead int                        // is added to each size: 28 for IPv4's and UDP's headers, 48 for IPv6
	//	Link     Link                       // delays or loses what has passed the limits
	Rules = rules.Rules
)

// A Link emulates one direction of a bad network, after the limits. The zero value does nothing.
type Link struct {
	// Latency delays every datagram.
	Latency time.Duration
	// Jitter moves each delay up or down by at most this much, all amounts being
	// equally likely. No delay is below zero, and each flow keeps its order.
	Jitter time.Duration
	// Loss is the share of datagrams that are lost, from 0 to 1.
	Loss float64
	// LossBurst, unless zero, is how many are lost in a row, on average.
	LossBurst float64
	// Reorder is the share that skip the Latency, and so overtake.
	Reorder float64
	// Seed decides all that is random. It goes by the order in which datagrams
	// reach the link, all flows together.
	Seed uint64
}

// MaxOverhead is the largest Overhead of [Rules].
const MaxOverhead = rules.MaxOverhead

// ReasonLoss is given for a datagram that a [Link] loses.
const ReasonLoss = link.ReasonLoss
