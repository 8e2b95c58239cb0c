package shaper

import (
	"math"
	"time"
)

// A lease is credit that a ledger has been charged for in advance. It comes
// with a copy of the limits as they were before the charge, and those pace it:
// the holder runs the same algorithms, for as much as is left and until it closes.
type lease struct {
	set           set
	left          Cost
	opens, closes instant

	agreed instant   // of the ledger
	ends   []instant // of the windows that were charged
	full   bool      // it is as large as a lease can be
	scarce bool      // the limits had less than was asked for
	behind bool      // it has not yet made its holder wait
}

// A request asks for a lease.
type request struct {
	need, want Cost // the least that is of use, and the most
	patience   patience
	term       time.Duration // how long a lease should last
	from       instant       // when the need could have been met
	waited     time.Duration
	books      bool // a lease that opens a little later will do
}

// bookAhead is how long before it opens a lease can be had. Booking ahead
// hides the trip to the store, and makes busy processes take turns.
const bookAhead = 40 * time.Millisecond

// horizon grows with the wait, so that at a slow rate the process that has
// waited longest is the first that may book.
func (r request) horizon(wait time.Duration) time.Duration {
	if !r.books {
		return 0
	}
	const unit = float64(10 * time.Millisecond)
	return bookAhead + 2*r.term + time.Duration(unit*math.Log1p(float64(plus(r.waited, wait))/unit))
}

// slack is how late a lease of this term may be caught up. A far store has a
// long term, and its trips take more than a late wake-up.
func slack(term time.Duration) time.Duration { return max(catchUp, term/3) }

// lend charges a lease to l, or says how long to wait before asking again.
func (l *ledger) lend(r request, now instant) (*lease, time.Duration) {
	if l.claim.excludes(r, now) {
		return nil, max(l.claim.due-now, bookAhead)
	}
	start, limits := max(now, l.booked), l.set.clone()
	from := max(min(r.from, now), now-slack(r.term), l.booked)
	opens := limits.due(r.need, r.patience, from, start)
	if wait := opens - now; wait > 0 && wait > r.horizon(wait) {
		if r.books && r.waited > 0 && l.set.clone().due(Cost{1, 1}, r.patience, from, start) < opens {
			l.claim, l.dirty = claim{since: now - r.waited, due: min(opens, now+poll)}, true
		}
		return nil, wait - r.horizon(wait)
	}
	start = max(start, opens)
	lent := &lease{left: boundless, opens: opens, closes: max(opens, now) + 2*r.term, agreed: l.agreed, behind: true}
	for i := range limits.rules {
		rule, st := &limits.rules[i], &limits.states[i]
		m, perTerm := rule.Measure, product(rule.Count, r.term).floor(int64(rule.Period))
		spare := max(0, rule.holds(r.patience)-rule.advance(st, rule.clock(opens, start)))
		switch rule.Algorithm {
		case TokenBucket, LeakyBucket:
			spare = plus(spare, perTerm) // a bucket can owe what it is about to earn
		case FixedWindow, SlidingWindow:
			lent.closes = min(lent.closes, st.end)
		}
		// Nobody holds more than a term of the rate or a hundredth of a burst.
		most := max(perTerm, rule.capacity/100)
		asked := min(r.want.In(m), most)
		lent.scarce, lent.full = lent.scarce || spare < asked, lent.full || min(asked, spare) == most
		lent.left = lent.left.with(m, min(lent.left.In(m), max(min(asked, spare), r.need.In(m))))
	}
	lent.set, l.set = *limits.clone(), *limits
	l.set.charge(lent.left)
	for _, st := range l.set.states {
		lent.ends = append(lent.ends, st.end)
	}
	l.booked, l.dirty = opens, true
	return lent, 0
}

// takeBack credits l with what is left of a lease, where that is still exact:
// under the same limits, and in the window that it was charged to.
func (l *ledger) takeBack(lent *lease) {
	if !lent.hasLeftover() || lent.agreed != l.agreed || len(lent.ends) != len(l.set.states) {
		return
	}
	for i, rule := range l.set.rules {
		if st := &l.set.states[i]; st.end == lent.ends[i] {
			st.used -= min(st.used, lent.left.In(rule.Measure))
			l.dirty = true
		}
	}
}

func (l *lease) hasLeftover() bool {
	return l != nil && (l.left.Units > 0 && l.set.counts(Units) || l.left.Bytes > 0 && l.set.counts(Bytes))
}

func (l *lease) covers(c Cost, now instant) bool {
	return l != nil && now < l.closes && c.within(l.left)
}
