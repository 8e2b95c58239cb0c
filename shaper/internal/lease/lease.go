package lease

import (
	"math"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A lease is credit that a ledger has been charged for in advance. It comes
// with a copy of the limits as they were before the charge, and those pace it:
// the holder runs the same algorithms, for as much as is left and until it closes.
type lease struct {
	set           algorithm.Set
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
	mode       algorithm.Mode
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
	return bookAhead + 2*r.term + time.Duration(unit*math.Log1p(float64(arith.Add(r.waited, wait))/unit))
}

// slack is how late a lease of this term may be caught up. A far store has a
// long term, and its trips take more than a late wake-up.
func slack(term time.Duration) time.Duration { return max(algorithm.CatchUp, term/3) }

// lend charges a lease to l, or says how long to wait before asking again.
func (l *ledger) lend(r request, now instant) (*lease, time.Duration) {
	if l.claim.excludes(r, now) {
		return nil, max(l.claim.due-now, bookAhead)
	}
	start, limits := max(now, l.booked), l.set.Clone()
	from := max(min(r.from, now), now-slack(r.term), l.booked)
	opens := limits.Due(r.need, r.mode, from, start)
	if wait := opens - now; wait > 0 && wait > r.horizon(wait) {
		if r.books && r.waited > 0 && l.set.Clone().Due(limit.InAll(1), r.mode, from, start) < opens {
			l.claim, l.dirty = claim{since: now - r.waited, due: min(opens, now+poll)}, true
		}
		return nil, wait - r.horizon(wait)
	}
	start = max(start, opens)
	lent := &lease{left: limit.Unbounded, opens: opens, closes: max(opens, now) + 2*r.term, agreed: l.agreed, behind: true}
	for i := range limits.List {
		rule, st := &limits.List[i], limits.State(i)
		m, perTerm := rule.Measure, arith.Mul(rule.Count, r.term).Floor(int64(rule.Period))
		spare := max(0, rule.Holds(r.mode)-rule.Advance(st, rule.JudgedAt(opens, start)))
		switch rule.Algorithm {
		case limit.TokenBucket, limit.LeakyBucket:
			spare = arith.Add(spare, perTerm) // a bucket can owe what it is about to earn
		case limit.FixedWindow, limit.SlidingWindow:
			lent.closes = min(lent.closes, st.End)
		}
		// Nobody holds more than a term of the rate or a hundredth of a burst.
		most := max(perTerm, rule.Capacity/100)
		asked := min(r.want.In(m), most)
		lent.scarce, lent.full = lent.scarce || spare < asked, lent.full || min(asked, spare) == most
		lent.left = lent.left.With(m, min(lent.left.In(m), max(min(asked, spare), r.need.In(m))))
	}
	lent.set, l.set = *limits.Clone(), *limits
	l.set.Charge(lent.left)
	for i := range l.set.List {
		lent.ends = append(lent.ends, l.set.State(i).End)
	}
	l.booked, l.dirty = opens, true
	return lent, 0
}

// takeBack credits l with what is left of a lease, where that is still exact:
// under the same limits, and in the window that it was charged to.
func (l *ledger) takeBack(lent *lease) {
	if !lent.hasLeftover() || lent.agreed != l.agreed || len(lent.ends) != len(l.set.List) {
		return
	}
	for i, rule := range l.set.List {
		if st := l.set.State(i); st.End == lent.ends[i] {
			st.Used -= min(st.Used, lent.left.In(rule.Measure))
			l.dirty = true
		}
	}
}

func (l *lease) hasLeftover() bool {
	return l != nil && slices.ContainsFunc(l.set.List, func(r algorithm.Rule) bool { return l.left.In(r.Measure) > 0 })
}

func (l *lease) covers(c Cost, now instant) bool {
	return l != nil && now < l.closes && c.Within(l.left)
}
