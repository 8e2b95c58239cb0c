package shaper

import "time"

// This file decides when a purse asks for a lease, and for how much.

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
