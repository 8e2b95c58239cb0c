package shaper

import "time"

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

// A purse stands in for the states of a set that is shared. It answers from
// its lease, and gets the next one from the store: in the background for units
// that wait, and through fill for those that cannot.
//
// The gate's lock guards it. Instants are the gate's, except in lease and seen.
type purse struct {
	courier
	lease    *lease
	claim    claim
	fallback *set

	// Demand since measured, which sizes the next lease.
	spent, refused Cost
	measured       instant
	want           Cost

	waitingSince instant // 0 if nothing waits
	quietUntil   instant // asking sooner is no use
}

// standIn is the set that decides while the store is away, if there is one.
func (p *purse) standIn() *set {
	if p.err == nil {
		return nil
	}
	return p.fallback
}

func (p *purse) due(c Cost, how patience, from, now instant) instant {
	switch {
	case p.standIn() != nil:
		return p.fallback.due(c, how, from, now)
	case p.lease.covers(c, now+p.offset):
		due := p.lease.set.due(c, how, p.leaseFrom(how, from, now), now+p.offset)
		if due == never {
			return never
		}
		if due -= p.offset; due > now && how == nowOrNever {
			p.refused = p.refused.plus(c)
		}
		p.lease.behind = p.lease.behind && due <= now
		return due
	case how == nowOrNever:
		if p.oversize(c) {
			return never
		}
		p.refused = p.refused.plus(c)
		return now + 1
	}
	return p.order(c, how, from, now)
}

// leaseFrom lets a waiter make good the time that its lease took to arrive.
func (p *purse) leaseFrom(how patience, from, now instant) instant {
	if p.lease.behind && how != nowOrNever {
		from = now - slack(p.term())
	}
	return max(from+p.offset, p.lease.opens)
}

func (p *purse) charge(c Cost) {
	if p.standIn() != nil {
		p.fallback.charge(c)
		return
	}
	p.lease.set.charge(c)
	p.lease.left, p.spent, p.waitingSince = p.lease.left.minus(c), p.spent.plus(c), 0
}

func (p *purse) room(how patience, from, now instant) Cost {
	if p.standIn() != nil {
		return p.fallback.room(how, from, now)
	}
	if p.lease.covers(Cost{1, 1}, now+p.offset) {
		room := p.lease.set.room(how, p.leaseFrom(how, from, now), now+p.offset)
		return Cost{min(room.Units, p.lease.left.Units), min(room.Bytes, p.lease.left.Bytes)}
	}
	// With no credit in hand, a run that waits asks for one step.
	room := boundless
	for _, r := range p.seen.set.rules {
		if how != inSteps {
			r.step = 0
		}
		room = room.with(r.Measure, min(r.step, room.In(r.Measure)))
	}
	return room
}

func (p *purse) settle(c Cost, since, now instant) {
	switch {
	case p.standIn() != nil:
		p.fallback.settle(c, since, now)
	case now-since > catchUp:
		p.stall = stall{c, since + p.offset, now + p.offset}
		p.callIn(0)
	}
}

func (p *purse) oversize(c Cost) bool {
	for i := range p.seen.set.rules {
		if r := &p.seen.set.rules[i]; r.level(c.In(r.Measure), nowOrNever) < 0 {
			return true
		}
	}
	return false
}
