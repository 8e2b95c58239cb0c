package udp

import (
	"github.com/throttle/throttle/shaper"
)

// NewShaper is for package capture, until that uses rules.NewDriver.
func NewShaper[T any](r Rules, describe func(T) (d Datagram, size int), hooks shaper.Hooks[T]) (*shaper.Shaper[T], error) {
	if len(r.Limits) == 0 {
		r.Limits = []shaper.Limit{shaper.Unlimited()}
	}
	return shaper.New(r.Config, WithRules(r, describe, hooks))
}

// WithRules fills in the Cost, Key and Pass hooks from describe, which gives a
// unit's datagram and the size of its payload; that may be more than is at hand,
// as in a capture. Key and Pass stay as they were if the rules have none.
func WithRules[T any](r Rules, describe func(T) (d Datagram, size int), hooks shaper.Hooks[T]) shaper.Hooks[T] {
	hooks.Cost = func(unit T) shaper.Cost {
		_, size := describe(unit)
		return r.Cost(size)
	}
	if r.Key != nil {
		scratch := make([]byte, 0, 128)
		hooks.Key = func(unit T) []byte {
			d, _ := describe(unit)
			return r.Key(scratch, d)
		}
	}
	if r.Pass != nil {
		hooks.Pass = func(unit T) bool {
			d, _ := describe(unit)
			return r.Pass(d.Payload)
		}
	}
	return hooks
}
