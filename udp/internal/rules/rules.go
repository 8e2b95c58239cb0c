// Package rules connects datagrams to the engine, so that a relay and a capture
// judge them alike. Package udp exports its types.
package rules

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/udp/internal/link"
)

// A Datagram is a UDP payload and its addresses. In a relay, one address is
// the client's and the other is the one that the client wrote to.
type Datagram struct {
	From, To netip.AddrPort
	Payload  []byte
}

// A Key says which limit a datagram is charged to. It may build its result in
// scratch, which is empty, or return part of the payload.
type Key func(scratch []byte, d Datagram) []byte

// Rules say how the datagrams that go one way are treated. The zero value lets all pass.
type Rules struct {
	// Config has the limits, the queue and the drop policy.
	shaper.Config
	// Key makes the limits apply to each key.
	Key Key
	// BySender matches the names of LimitsFor against the sender's address, and not the Key.
	BySender bool
	// Pass exempts a datagram: it overtakes those that wait, and is not charged.
	Pass func(payload []byte) bool
	// Overhead is added to each payload's size, to count headers: 28 for IPv4
	// and UDP, 48 for IPv6 and UDP.
	Overhead int
	// Link delays or loses what has passed the limits.
	Link link.Config
}

// MaxOverhead is the largest [Rules.Overhead].
const MaxOverhead = 1<<16 - 1

// Cost is what a datagram is charged for a payload of the given size.
func (r *Rules) Cost(size int) shaper.Cost {
	return shaper.Cost{Units: 1, Bytes: int64(size + r.Overhead)}
}

// ErrTokens refuses a limit or a queue that counts tokens.
var ErrTokens = errors.New("a datagram has no tokens: limit the count, as in 100/s, or the bytes, as in 1MB/s")

// Check says what is wrong with the rules as rules for datagrams, if anything is.
func (r *Rules) Check() error {
	if r.Overhead < 0 || r.Overhead > MaxOverhead {
		return errors.New("the overhead must be from 0 to 65535 bytes")
	}
	all := slices.Concat(r.Limits, r.Total, r.Sharing.Fallback)
	if shaper.Limits(all).Counts(shaper.Tokens) || countsTokens(r.LimitsFor) || r.Queue.Tokens > 0 {
		return ErrTokens
	}
	if r.BySender && r.Key == nil {
		return errors.New("limits for senders need a key")
	}
	return link.Check(r.Link)
}

// scratchSize holds two keys made of addresses: four of IPv6, with ports and zones.
const scratchSize = 256

// A Driver is one of package driver that also checks new limits as [Rules] are checked.
type Driver[T any] struct {
	*driver.Driver[T]
	blocks atomic.Pointer[driver.Matcher]
}

// Update is that of [driver.Control].
func (d *Driver[T]) Update(limits ...shaper.Limit) error {
	if shaper.Limits(limits).Counts(shaper.Tokens) {
		return ErrTokens
	}
	return d.Driver.Update(limits...)
}

// UpdateTotal is that of [driver.Control].
func (d *Driver[T]) UpdateTotal(total ...shaper.Limit) error {
	if shaper.Limits(total).Counts(shaper.Tokens) {
		return ErrTokens
	}
	return d.Driver.UpdateTotal(total...)
}

// UpdateLimitsFor is that of [driver.Control].
func (d *Driver[T]) UpdateLimitsFor(limitsFor map[string][]shaper.Limit) (err error) {
	if countsTokens(limitsFor) {
		return ErrTokens
	}
	blocks := driver.NewMatcher(limitsFor)
	if err = d.Driver.UpdateLimitsFor(limitsFor); err == nil {
		d.blocks.Store(&blocks)
	}
	return err
}

func countsTokens(limitsFor map[string][]shaper.Limit) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(limitsFor)), func(l []shaper.Limit) bool { return shaper.Limits(l).Counts(shaper.Tokens) })
}

// New returns a Driver that judges units by the rules; the link is left to
// the caller. It fills in the hooks for costs, keys and exemptions from describe,
// which gives a unit's datagram and the size of its payload. That may be more than
// is at hand, as in a capture. Hand the Driver units from one goroutine at a time.
func New[T any](r Rules, describe func(T) (d Datagram, size int), hooks shaper.Hooks[T], options driver.Options[T]) (*Driver[T], error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	engine := new(Driver[T])
	r, classOf := r.expand(&engine.blocks)
	if len(r.Limits) == 0 {
		r.Limits = []shaper.Limit{shaper.Unlimited()}
	}
	hooks.Cost = func(unit T) shaper.Cost {
		_, size := describe(unit)
		return r.Cost(size)
	}
	if r.Key != nil {
		scratch := make([]byte, 0, scratchSize)
		hooks.Key = func(unit T) []byte {
			d, _ := describe(unit)
			return r.Key(scratch, d)
		}
	}
	if classOf != nil {
		hooks.Class = func(unit T) string {
			d, _ := describe(unit)
			return classOf(d)
		}
	}
	if r.Pass != nil {
		hooks.Pass = func(unit T) bool {
			d, _ := describe(unit)
			return r.Pass(d.Payload)
		}
	}
	var err error
	engine.Driver, err = driver.New(r.Config, hooks, options)
	return engine, err
}
