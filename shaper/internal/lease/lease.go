package lease

import (
	"math"
	"math/rand/v2"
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
	left          cost
	opens, closes instant
	term          time.Duration
	ahead         time.Duration // the ledger's time, less the holder's

	receipt   uint32
	agreed    instant    // of the ledger
	ends      []instant  // of the windows that were charged
	oneEnd    [1]instant // backs ends in the usual case
	bursts    bool       // it is as large as a lease can be, and more than its term earns
	catchesUp bool       // its holder has not yet had to wait, so is still making up for its delay
}

// covers reports whether the lease is good for c. now is by the holder's clock.
func (l *lease) covers(c cost, now instant) bool {
	return l != nil && now+l.ahead < l.closes && c.Within(l.left)
}

func (l *lease) hasLeftover() bool {
	if l == nil {
		return false
	}
	for i := range l.set.List {
		if l.left.In(l.set.List[i].Measure) > 0 {
			return true
		}
	}
	return false
}

// due is [algorithm.Limits.Due] for a cost that the lease covers.
func (l *lease) due(c cost, m algorithm.Mode, from, now instant) instant {
	due := l.set.Due(c, m, l.from(m, from, now), now+l.ahead)
	if due == algorithm.Never {
		return due
	}
	l.catchesUp = l.catchesUp && due-l.ahead <= now
	return due - l.ahead
}

// from lets a waiter make up for the time that its lease took to arrive.
func (l *lease) from(m algorithm.Mode, from, now instant) instant {
	if l.catchesUp && m != algorithm.NoWait {
		from = now - slack(l.term)
	}
	return max(from+l.ahead, l.opens)
}

// receipts are random numbers for the latest writes that lent or took back a
// lease, newest first. They tell a process whose reply was lost what has happened.
// A lease's receipt is struck out when it goes back.
type receipts [8]uint32

func (r *receipts) has(receipt uint32) bool { return receipt != 0 && slices.Contains(r[:], receipt) }

func (r *receipts) issue() uint32 {
	copy(r[1:], r[:])
	r[0] = max(1, rand.Uint32())
	return r[0]
}

// A request asks for a lease.
type request struct {
	need    cost // the least that is of use
	certain cost // what the units that have already arrived will cost
	want    cost // a guess at what more will come

	mode        algorithm.Mode
	term        time.Duration // how long a lease should last
	from        instant       // when the need could have been met
	books       bool          // a lease that opens a little later will do
	waited      time.Duration
	takesTicket bool  // if refused, it takes a ticket
	ticket      int64 // the one that it has
}

// bookAhead is how long before it opens a lease can be had. Booking ahead
// hides the round trip to the store, and makes busy processes take turns.
const bookAhead = 40 * time.Millisecond

// horizon is how far ahead r may book, if its turn is wait away.
//
// It grows with the whole wait, so that of several processes that want the same
// turn, the one that has waited longest may book first. It grows only by the
// logarithm, because a booked lease escapes a later reset or hold, and is lost
// if its process is killed: a wait of a second adds 46 ms, and one of a day 160 ms.
func (r *request) horizon(wait time.Duration) time.Duration {
	if !r.books {
		return 0
	}
	const scale = float64(10 * time.Millisecond) // well above the jitter of a wake-up
	seniority := scale * math.Log1p(float64(arith.Add(r.waited, max(wait, 0)))/scale)
	return bookAhead + 2*r.term + time.Duration(seniority)
}

// slack is how far back a lease may open, to make up for its delay. A far store has a
// long term of ten round trips, and getting a lease can take three of them.
func slack(term time.Duration) time.Duration { return max(algorithm.CatchUp, term/3) }

// An answer is a lease, or else when to ask again.
type answer struct {
	lease  *lease
	retry  time.Duration
	ticket int64 // for the next request
	claim  claim // that this request has made
}

// lend charges a lease to l, or says how long to wait before asking again.
// Nothing opens before holdEnds.
func (l *ledger) lend(r *request, holdEnds, now instant) answer {
	if r.mode == algorithm.NoWait && l.rules.Oversize(r.need) {
		return answer{}
	}
	rested := now - l.restsAt()
	if rested > 0 {
		l.receipts = receipts{} // their leases no longer count
	}
	if rested > poll {
		l.tickets.served = l.tickets.issued // anyone who still waits would have had a turn by now
	}
	if l.claim.excludes(now-r.waited, now) {
		return l.refuse(r, max(l.claim.due-now, bookAhead))
	}
	mode := max(r.mode, algorithm.Wait) // only then does Due say when
	earliest := max(l.booked, holdEnds)
	start := max(now, earliest)
	from := max(min(r.from, now), now-slack(r.term), earliest)
	lent := &lease{term: r.term, agreed: l.agreed, catchesUp: true}
	lent.set.CopyFrom(&l.set)
	lent.opens = lent.set.Due(r.need, mode, from, start)

	wait := lent.opens - now
	if horizon := r.horizon(wait); wait > horizon {
		refusal := l.refuse(r, wait-horizon)
		if r.waited > 0 && lent.set.Due(limit.InAll(1), mode, from, start) < lent.opens {
			// A smaller cost would fit sooner, and push this one back again.
			l.claim = claim{since: now - r.waited, due: min(lent.opens, now+poll)}
			l.dirty = true
			refusal.claim = l.claim
			refusal.retry = min(refusal.retry, poll)
		}
		return refusal
	}
	lent.size(r, mode, max(start, lent.opens), now)
	l.set.CopyFrom(&lent.set)
	l.set.Charge(lent.left)
	l.chargeFormer(lent.left, start)
	lent.receipt = l.receipts.issue()
	lent.ends = lent.oneEnd[:0]
	for i := range l.set.List {
		lent.ends = append(lent.ends, l.set.State(i).End)
	}
	l.booked = lent.opens
	l.tickets.serve(r.ticket)
	l.provisional = false
	l.dirty = true
	return answer{lease: lent}
}

// size sets how much the lease holds and when it closes, and moves its limits on to start.
func (l *lease) size(r *request, mode algorithm.Mode, start, now instant) {
	l.left = limit.Unbounded
	l.closes = max(l.opens, now) + 2*r.term
	for i := range l.set.List {
		rule, state := &l.set.List[i], l.set.State(i)
		m := rule.Measure
		earned := perTerm(rule, r.term)
		spare := max(0, rule.Holds(mode)-rule.Advance(state, rule.JudgedAt(l.opens, start)))
		// A lease may include what its limit is about to earn. Otherwise a flood
		// would make a round trip for each scrap of credit.
		switch rule.Algorithm {
		case limit.TokenBucket, limit.LeakyBucket:
			spare = arith.Add(spare, earned)
		case limit.SlidingWindow:
			later := *state
			spare = max(spare, rule.Holds(mode)-rule.Advance(&later, min(start+r.term, state.End-1)))
			fallthrough
		case limit.FixedWindow:
			l.closes = min(l.closes, state.End)
		}
		// Credit that is lent on a guess is missing for the others, so it is at
		// most a term of the rate or a hundredth of a burst.
		most := max(earned, rule.Capacity/100)
		asked := max(min(r.want.In(m), most), r.certain.In(m))
		granted := min(asked, spare)
		l.left = l.left.With(m, min(l.left.In(m), max(granted, r.need.In(m))))
		l.bursts = l.bursts || granted == most && l.left.In(m) > earned
	}
}

// perTerm is what a limit earns in a term.
func perTerm(rule *algorithm.Rule, term time.Duration) int64 {
	return arith.Mul(rule.Count, term).Floor(int64(rule.Period))
}

// takeBack credits l with what is left of a lease, where that is still exact: in
// the window that it was charged to, or in a bucket whose limits have not changed.
func (l *ledger) takeBack(lent *lease) {
	if !lent.hasLeftover() {
		return
	}
	changed := lent.agreed != l.agreed
	if i := slices.Index(l.receipts[:], lent.receipt); i >= 0 {
		l.receipts[i] = 0
	} else if changed {
		return // it may have been a reset, which strikes out every receipt
	}
	l.dirty = true
	lent.refund(&l.set, changed)
	if l.former != nil {
		lent.refund(&l.former.set, true)
	}
}

func (l *lease) refund(to *algorithm.Set, changed bool) {
	for i := range min(len(to.List), len(l.set.List)) {
		rule, state, charged := &to.List[i], to.State(i), &l.set.List[i]
		isSame := rule.Algorithm == charged.Algorithm && rule.Period == charged.Period && rule.Measure == charged.Measure
		if !isSame || state.End != l.ends[i] || changed && limit.IsBucket(rule.Algorithm) {
			continue
		}
		left := l.left.In(rule.Measure)
		if limit.IsBucket(rule.Algorithm) {
			// If others have been charged since, the bucket may meanwhile have
			// earned the leftover back, and crediting it again would make a burst.
			// One term's worth is allowed: units seldom fill a lease exactly, and
			// the gaps would add up to a lower rate.
			alone := *l.set.State(i)
			alone.Used = arith.Add(alone.Used, left)
			left = min(left, max(rule.Advance(&alone, state.At), perTerm(rule, l.term)))
		}
		state.Used -= min(state.Used, left)
	}
}
