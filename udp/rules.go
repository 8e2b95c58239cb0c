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

// MaxOverhead is the largest [Rules.Overhead].
const MaxOverhead = 1<<16 - 1

func (r *Rules) cost(size int) shaper.Cost {
	return shaper.Cost{Units: 1, Bytes: int64(size + r.Overhead)}
}

// NewShaper returns a Shaper that judges units as a relay judges datagrams
// under the same rules. It fills in the Cost, Key and Pass hooks from describe,
// which gives a unit's datagram and the size of its payload; that may be more
// than is at hand, as in a capture. Hand it units from one goroutine at a time.
func NewShaper[T any](rules Rules, describe func(T) (d Datagram, size int), hooks shaper.Hooks[T]) (*shaper.Shaper[T], error) {
	if rules.Overhead < 0 || rules.Overhead > MaxOverhead {
		return nil, errors.New("the overhead must be from 0 to 65535 bytes")
	}
	if len(rules.Limits) == 0 {
		rules.Limits = []shaper.Limit{shaper.Unlimited()}
	}
	hooks.Cost = func(unit T) shaper.Cost {
		_, size := describe(unit)
		return rules.cost(size)
	}
	if rules.Key != nil {
		scratch := make([]byte, 0, 128) // enough for two IPv6 addresses with ports and zones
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
	return shaper.New(rules.Config, hooks)
}
