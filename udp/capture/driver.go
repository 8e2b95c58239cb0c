package capture

import (
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

func newDriver[T any](rules udp.Rules, describe func(T) (udp.Datagram, int), hooks shaper.Hooks[T], options shaper.DriverOptions[T]) (*shaper.Driver[T], error) {
	if len(rules.Limits) == 0 {
		rules.Limits = []shaper.Limit{shaper.Unlimited()}
	}
	return shaper.NewDriver(rules.Config, udp.WithRules(rules, describe, hooks), options)
}
