package lease

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// This file decides when a purse asks for a lease, and for how much.

// order sends for a lease in the background, and says when to look again. The
// waiter is woken sooner if the lease comes.
func (p *Client) order(c Cost, how algorithm.Mode, from, now instant) instant {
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
func (p *Client) fill(c Cost, now instant) instant {
	for p.MayHelp(c, now) && p.underWay != nil {
		p.awaitReturn(nil)
		now = p.gate.Now()
	}
	if !p.MayHelp(c, now) || !p.promising(c, now) {
		return now
	}
	hungry := p.hungry(c, now)
	r := p.request(c, algorithm.Wait, p.spent.Plus(p.refused), now)
	r.books = hungry
	p.travel(p.depart(&r))
	return p.returned
}

// MayHelp reports whether Prepare could get credit that c lacks.
func (p *Client) MayHelp(c Cost, now instant) bool {
	return !p.lease.covers(c, now+p.offset) && p.err == nil && !p.gate.Closed() && !p.gate.Paused() && !p.rules.Oversize(c)
}

// promising judges c by the ledger as last seen. Others only ever take more,
// unless they hand some back or reset it.
func (p *Client) promising(c Cost, now instant) bool {
	switch {
	case p.lease != nil && p.lease.scarce && now < p.returned+p.term()/5:
		return false // chasing a trickle would hold the caller to the rate
	case p.lease.hasLeftover() || now >= p.returned+poll:
		return true
	}
	at := max(now+p.offset, p.seen.booked)
	wait := p.seen.set.Due(c, algorithm.Wait, at, at) - p.offset - now
	return wait <= 0 || wait <= bookAhead && p.hungry(c, now)
}

// hungry reports whether units like c come so fast that a lease will be used
// even if it opens later.
func (p *Client) hungry(c Cost, now instant) bool {
	return c.Plus(c).Within(p.appetite(p.spent.Plus(p.refused), now))
}

// appetite is two terms of the recent demand, but no more than four times it.
func (p *Client) appetite(demand Cost, now instant) Cost {
	term := p.term()
	elapsed := int64(max(now-p.measured, term/2))
	for _, m := range limit.Measures {
		demand = demand.With(m, arith.Mul(demand.In(m), 2*term).Floor(elapsed))
	}
	return demand
}

func (p *Client) request(c Cost, how algorithm.Mode, demand Cost, now instant) request {
	if demand != (Cost{}) {
		p.want = p.appetite(demand, now)
	}
	p.spent, p.refused, p.measured = Cost{}, Cost{}, now
	return request{need: c, want: p.want, mode: how, from: algorithm.Never, term: p.term()}
}

// term is long enough that the trips take a small part of it.
func (p *Client) term() time.Duration { return min(max(10*p.roundTrip, shortestTerm), longestTerm) }
