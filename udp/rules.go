package udp

import (
	"errors"

	"github.com/throttle/throttle/shaper"
)

// Rules say how the datagrams that go one way are limited. The zero value lets all pass.
type Rules struct {
	// Config has the limits, the queue and the drop policy.
	shaper.Config
	// Key makes the limits apply to each key.
	Key Key
	// Pass exempts a datagram: it overtakes those that wait, and is not charged.
	Pass func(payload []byte) bool
	// Overhead is added to each payload's size, to count headers: 28 for IPv4
	// and UDP, 48 for IPv6 and UDP.
	Overhead int
}

// A KeyScratch has room for any [Key] made of addresses: two of IPv6, with ports and zones.
type KeyScratch [128]byte

// MaxOverhead is the largest [Rules.Overhead].
const MaxOverhead = 1<<16 - 1

// Cost is what a datagram is charged for a payload of the given size.
func (r *Rules) Cost(size int) shaper.Cost {
	return shaper.Cost{Units: 1, Bytes: int64(size + r.Overhead)}
}

// NewShaper returns a Shaper that judges units as a relay judges datagrams
// under the same rules. It completes hooks with [WithRules]. Hand it units from
// one goroutine at a time.
func NewShaper[T any](rules Rules, describe func(T) (d Datagram, size int), hooks shaper.Hooks[T]) (*shaper.Shaper[T], error) {
	if rules.Overhead < 0 || rules.Overhead > MaxOverhead {
		return nil, errors.New("the overhead must be from 0 to 65535 bytes")
	}
	if len(rules.Limits) == 0 {
		rules.Limits = []shaper.Limit{shaper.Unlimited()}
	}
	return shaper.New(rules.Config, WithRules(rules, describe, hooks))
}

// WithRules fills in the Cost, Key and Pass hooks from describe, which gives a
// unit's datagram and the size of its payload; that may be more than is at hand,
// as in a capture. Key and Pass stay as they were if the rules have none.
func WithRules[T any](rules Rules, describe func(T) (d Datagram, size int), hooks shaper.Hooks[T]) shaper.Hooks[T] {
	hooks.Cost = func(unit T) shaper.Cost {
		_, size := describe(unit)
		return rules.Cost(size)
	}
	if rules.Key != nil {
		scratch := new(KeyScratch)[:0]
		hooks.Key = func(unit T) []byte {
			d, _ := describe(unit)
			return rules.Key(scratch, d)
		}
	}
	if rules.Pass != nil {
		hooks.Pass = func(unit T) bool {
			d, _ := describe(unit)
			return rules.Pass(d.Payload)
		}
	}
	return hooks
}
