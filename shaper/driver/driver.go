// Package driver serves this project's front ends: the pipe, the relay, captures
// and run. Other programs want package shaper; this one changes freely.
package driver

import (
	"sync"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/frontend"
)

type (
	// Options say how a [Driver] moves units; see [frontend.Options].
	Options[T any] = frontend.Options[T]
	// A Charge is a Cost, and the Key whose limits it was charged to.
	Charge = frontend.Charge
)

// QueueMemory bounds all the queues of a Driver together, unless its Config asks for more.
const QueueMemory = frontend.QueueMemory

// Control is the part of a [Driver] that does not depend on its type of unit.
type Control interface {
	Stats() shaper.Stats
	Update(limits ...shaper.Limit) error
	UpdateTotal(total ...shaper.Limit) error
	UpdateLimitsFor(limitsFor map[string][]shaper.Limit) error
	Reset()
	Pause()
	Resume()
}

// A Driver is a Shaper with the [frontend.Controls]. A unit may be part of a
// larger one, so a cost with no Units is taken as it is.
//
// A unit that has been given to Forward counts as queued until the front end reports
// it as Sent or Lost. So "forwarded" means that it reached the output.
type Driver[T any] struct {
	*shaper.Shaper[T]
	frontend.Controls[T]
	hooks shaper.Hooks[T]

	mu         sync.Mutex
	unjudged   shaper.Cost // received by Discard and Bypass
	sent, lost shaper.Cost
	lostBy     map[shaper.Reason]int64
}

// New is [shaper.New] for a front end.
func New[T any](config shaper.Config, hooks shaper.Hooks[T], options Options[T]) (*Driver[T], error) {
	binding := &frontend.Binding[T]{Options: options}
	s, err := shaper.New(config, hooks, binding)
	if err != nil {
		return nil, err
	}
	return &Driver[T]{Shaper: s, Controls: binding.Controls, hooks: hooks, lostBy: map[shaper.Reason]int64{}}, nil
}

// UnitOverhead is the memory that a queued unit takes, beside its [shaper.Hooks.Size].
func (d *Driver[T]) UnitOverhead() int64 { return fairqueue.UnitOverhead[T]() }

// Sent counts as forwarded what was given to Forward and has reached the output.
func (d *Driver[T]) Sent(cost shaper.Cost) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sent = d.sent.Plus(cost)
}

// Lost counts as dropped what was given to Forward but did not reach the output.
func (d *Driver[T]) Lost(cost shaper.Cost, why shaper.Reason) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lost = d.lost.Plus(cost)
	d.lostBy[why] += cost.Units
}

// Discard drops a unit that the front end has judged itself, so that it is
// counted and reaches the drop callback like any other.
func (d *Driver[T]) Discard(unit T, why shaper.Reason) {
	d.Lost(d.receive(unit), why)
	if d.hooks.Drop != nil {
		d.hooks.Drop(unit, why)
	}
}

// Bypass forwards a unit that the front end has judged itself, such as the rest
// of one that has passed. It is counted but not charged, even after Close.
// With a queue, the caller must see to it that no Forward is under way.
func (d *Driver[T]) Bypass(unit T) {
	d.receive(unit)
	d.hooks.Forward(unit)
	if d.hooks.Flush != nil {
		d.hooks.Flush()
	}
}

func (d *Driver[T]) receive(unit T) shaper.Cost {
	cost := shaper.Cost{Units: 1}
	if d.hooks.Cost != nil {
		cost = d.hooks.Cost(unit)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unjudged = d.unjudged.Plus(cost)
	return cost
}

// Stats returns the counts so far, by what has reached the output.
func (d *Driver[T]) Stats() shaper.Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	stats := d.Shaper.Stats()
	stats.Received = stats.Received.Plus(d.unjudged)
	stats.Forwarded = d.sent
	stats.Dropped = stats.Dropped.Plus(d.lost)
	stats.Queued = stats.Received.Minus(stats.Forwarded).Minus(stats.Dropped)
	for why, units := range d.lostBy {
		stats.DroppedBy[why] += units
	}
	return stats
}
