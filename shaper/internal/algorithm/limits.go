package algorithm

import "github.com/throttle/throttle/shaper/internal/limit"

// Limits is what units are charged to: a local [Set], a lease on a shared one,
// or a combination.
//
// A decision has two times. now is the present, and from, which is no later, is
// when the cost could have left if nothing had woken late.
type Limits interface {
	// Due says when c is worth offering again, or returns an instant between
	// from and now if it fits. It spends nothing. Under [NoWait] a refusal is
	// any instant after now, and [Never] if c is too large ever to fit.
	Due(c limit.Cost, m Mode, from, now Instant) Instant
	// Charge spends c, at the time of the last call of Due.
	Charge(c limit.Cost)
	// Room is how much fits. Where m has steps, it is at least one.
	Room(m Mode, from, now Instant) limit.Cost
	// Redate makes the latest charges, which come to c, count from now: time spent
	// on a stalled output must not earn a second burst. None was made before since.
	Redate(c limit.Cost, since, now Instant)
}

// Admit is the one decision: it charges c if it fits between from and now. It
// returns when c fits, so a result after now is a refusal.
func Admit(l Limits, c limit.Cost, m Mode, from, now Instant) Instant {
	if s, ok := l.(*Set); ok && len(s.List) == 1 && from == now {
		// The usual case has nothing to keep in step, so it takes one pass.
		r := &s.List[0]
		n := c.In(r.Measure)
		if !r.fits(r.Advance(&s.first, now), n, m) {
			return r.due(&s.first, n, m, now)
		}
		if n > 0 {
			r.charge(&s.first, n)
		}
		return now
	}
	for {
		due := l.Due(c, m, from, now)
		if due > now {
			return due
		}
		if due <= from {
			l.Charge(c)
			return due
		}
		from = due // move every limit on to the time at which the last one fits
	}
}

// Forecast says when c will first fit, from now on, and moves l on to that time.
// So l must be a copy.
func Forecast(l Limits, c limit.Cost, now Instant) Instant {
	for now < Never {
		due := l.Due(c, Wait, now, now)
		if due <= now {
			break
		}
		now = due
	}
	return now
}

// A Pair charges two Limits, both or neither. Second is not asked while First
// refuses, so a shared limit goes second, and leases nothing in vain.
type Pair struct{ First, Second Limits }

// Due implements [Limits].
func (p *Pair) Due(c limit.Cost, m Mode, from, now Instant) Instant {
	due := p.First.Due(c, m, from, now)
	if due > now {
		return due
	}
	return max(due, p.Second.Due(c, m, from, now))
}

// Charge implements [Limits].
func (p *Pair) Charge(c limit.Cost) {
	p.First.Charge(c)
	p.Second.Charge(c)
}

// Room implements [Limits].
func (p *Pair) Room(m Mode, from, now Instant) limit.Cost {
	return limit.Min(p.First.Room(m, from, now), p.Second.Room(m, from, now))
}

// Redate implements [Limits].
func (p *Pair) Redate(c limit.Cost, since, now Instant) {
	p.First.Redate(c, since, now)
	p.Second.Redate(c, since, now)
}
