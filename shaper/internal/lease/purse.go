package lease

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

const (
	// shortestTerm is half the time for which leased credit stays good, and
	// that is what sharing adds to the ceiling.
	shortestTerm = 5 * time.Millisecond
	longestTerm  = time.Second
	// politeLeases is how many full leases in a row show that rivals have gone.
	politeLeases = 16
	// poll is how long a refusal or a failure of the store is believed.
	poll = 250 * time.Millisecond
)

// A Client stands in for the states of a set that is shared. It answers from
// its lease, and gets the next one from the store: in the background for units
// that wait, and through fill for those that cannot.
//
// The gate's lock guards it. Instants are the gate's, except in lease and seen.
type Client struct {
	courier
	lease    *lease
	claim    claim
	fallback *algorithm.Set
	rules    *algorithm.Rules // in force

	// Demand since measured, which sizes the next lease.
	spent, refused Cost
	measured       instant
	want           Cost

	waitingSince instant // 0 if nothing waits
	quietUntil   instant // asking sooner is no use
}

// standIn is the set that decides while the store is away, if there is one.
func (p *Client) standIn() *algorithm.Set {
	if p.err == nil {
		return nil
	}
	return p.fallback
}

// Due implements [algorithm.Limits].
func (p *Client) Due(c Cost, how algorithm.Mode, from, now instant) instant {
	switch {
	case p.standIn() != nil:
		return p.fallback.Due(c, how, from, now)
	case p.lease.covers(c, now+p.offset):
		due := p.lease.set.Due(c, how, p.leaseFrom(how, from, now), now+p.offset)
		if due == algorithm.Never {
			return algorithm.Never
		}
		if due -= p.offset; due > now && how == algorithm.NoWait {
			p.refused = p.refused.Plus(c)
		}
		p.lease.behind = p.lease.behind && due <= now
		return due
	case how == algorithm.NoWait:
		if p.rules.Oversize(c) {
			return algorithm.Never
		}
		p.refused = p.refused.Plus(c)
		return now + 1
	}
	return p.order(c, how, from, now)
}

// leaseFrom lets a waiter make good the time that its lease took to arrive.
func (p *Client) leaseFrom(how algorithm.Mode, from, now instant) instant {
	if p.lease.behind && how != algorithm.NoWait {
		from = now - slack(p.term())
	}
	return max(from+p.offset, p.lease.opens)
}

// Charge implements [algorithm.Limits].
func (p *Client) Charge(c Cost) {
	if p.standIn() != nil {
		p.fallback.Charge(c)
		return
	}
	p.lease.set.Charge(c)
	p.lease.left, p.spent, p.waitingSince = p.lease.left.Minus(c), p.spent.Plus(c), 0
}

// Room implements [algorithm.Limits].
func (p *Client) Room(how algorithm.Mode, from, now instant) Cost {
	if p.standIn() != nil {
		return p.fallback.Room(how, from, now)
	}
	if p.lease.covers(limit.InAll(1), now+p.offset) {
		room := p.lease.set.Room(how, p.leaseFrom(how, from, now), now+p.offset)
		return limit.Min(room, p.lease.left)
	}
	// With no credit in hand, a run that waits asks for one step.
	room := limit.Unbounded
	for _, r := range p.rules.List {
		if how != algorithm.WaitInSteps {
			r.Step = 0
		}
		room = room.With(r.Measure, min(r.Step, room.In(r.Measure)))
	}
	return room
}

// Redate implements [algorithm.Limits].
func (p *Client) Redate(c Cost, since, now instant) {
	switch {
	case p.standIn() != nil:
		p.fallback.Redate(c, since, now)
	case now-since > algorithm.CatchUp:
		p.stall = stall{c, since + p.offset, now + p.offset}
		p.callIn(0)
	}
}

// RestsAt implements [algorithm.Limits].
func (p *Client) RestsAt() instant { return max(0, p.seen.restsAt()-p.offset) }
