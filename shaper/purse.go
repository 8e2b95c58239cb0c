package shaper

import "time"

const (
	// shortestTerm is half the time for which leased credit stays good, and
	// that is what sharing adds to the ceiling.
	shortestTerm = 5 * time.Millisecond
	longestTerm  = time.Second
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

// order sends for a lease in the background, and says when to look again. The
// waiter is woken sooner if the lease comes.
func (p *purse) order(c Cost, how patience, from, now instant) instant {
	if p.waitingSince == 0 || now > max(p.quietUntil, p.returned)+poll {
		p.waitingSince = now
	}
	switch {
	case p.err != nil || p.underWay != nil:
	case now < p.quietUntil:
		return p.quietUntil
	default:
		r := p.request(c, how, p.spent, now)
		r.from, r.waited, r.books = from+p.offset, now-p.waitingSince, true
		p.dispatch(p.depart(&r))
	}
	return now + poll
}

// fill gets a lease for a cost that will not wait, if it needs one and may get
// one. It lets go of the lock to do so, and returns the time to judge at.
func (p *purse) fill(c Cost, now instant) instant {
	for p.mayHelp(c, now) && p.underWay != nil {
		p.awaitReturn(nil)
		now = p.gate.clock.now()
	}
	if !p.mayHelp(c, now) || !p.promising(c, now) {
		return now
	}
	hungry := p.hungry(c, now)
	r := p.request(c, willWait, p.spent.plus(p.refused), now)
	r.books = hungry
	p.travel(p.depart(&r))
	return p.returned
}

func (p *purse) mayHelp(c Cost, now instant) bool {
	return !p.lease.covers(c, now+p.offset) && p.err == nil && !p.gate.closed && !p.gate.paused && !p.oversize(c)
}

// promising judges c by the ledger as last seen. Others only ever take more,
// unless they hand some back or reset it.
func (p *purse) promising(c Cost, now instant) bool {
	switch {
	case p.lease != nil && p.lease.scarce && now < p.returned+p.term()/5:
		return false // chasing a trickle would hold the caller to the rate
	case p.lease.hasLeftover() || now >= p.returned+poll:
		return true
	}
	at := max(now+p.offset, p.seen.booked)
	wait := p.seen.set.due(c, willWait, at, at) - p.offset - now
	return wait <= 0 || wait <= bookAhead && p.hungry(c, now)
}

// hungry reports whether units like c come so fast that a lease will be used
// even if it opens later.
func (p *purse) hungry(c Cost, now instant) bool {
	return c.plus(c).within(p.appetite(p.spent.plus(p.refused), now))
}

// appetite is two terms of the recent demand, but no more than four times it.
func (p *purse) appetite(demand Cost, now instant) Cost {
	term := p.term()
	elapsed := int64(max(now-p.measured, term/2))
	return Cost{product(demand.Units, 2*term).floor(elapsed), product(demand.Bytes, 2*term).floor(elapsed)}
}

func (p *purse) request(c Cost, how patience, demand Cost, now instant) request {
	if demand != (Cost{}) {
		p.want = p.appetite(demand, now)
	}
	p.spent, p.refused, p.measured = Cost{}, Cost{}, now
	return request{need: c, want: p.want, patience: how, from: never, term: p.term()}
}

// term is long enough that the trips take a small part of it.
func (p *purse) term() time.Duration { return min(max(10*p.roundTrip, shortestTerm), longestTerm) }
