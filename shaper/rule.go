package shaper

import "time"

// Together, pace and catchUp are the 10 ms by which output may exceed the rate.
const (
	// pace is the least time worth sleeping for. What falls due within it leaves together.
	pace = time.Millisecond
	// catchUp is how much of a late wake-up a bucket makes good.
	catchUp = 9 * time.Millisecond
)

// patience is how a cost is offered.
type patience uint8

const (
	nowOrNever patience = iota
	willWait            // an oversize unit passes once the limit is at rest
	inSteps             // as willWait, and a bucket holds at least one step
)

// A rule is a resolved limit, ready to judge any number of states.
type rule struct {
	meter
	Limit
	capacity int64
	step     int64 // the least piece worth cutting from a waiting run
	textbook bool
}

func newRule(l Limit, textbook bool) rule {
	r := rule{Limit: l, capacity: l.Count, step: 1, textbook: textbook}
	perPace := max(1, product(l.Count, pace).floor(int64(l.Period)))
	switch l.Algorithm {
	case TokenBucket:
		r.meter, r.capacity, r.step = &bucket{l.Count, l.Period}, l.Burst, perPace
		if textbook {
			r.meter = &textbookBucket{bucket{l.Count, l.Period}}
		}
	case LeakyBucket:
		r.meter, r.capacity, r.step = &bucket{l.Count, l.Period}, 1, perPace
	case FixedWindow:
		r.meter = &fixedWindow{l.Period}
	case SlidingWindow:
		// Up to a step goes unspent as each window ends: keep that to 0.2%.
		r.meter, r.step = &slidingWindow{l.Period}, max(1, min(perPace, l.Count/500))
		if textbook {
			r.meter = &textbookSliding{l.Count, l.Period}
		}
	case RollingWindow:
		r.meter = &rollingWindow{l.Period, max(1, l.Period/time.Duration(l.Slots))}
	}
	return r
}

// clock picks the time that r is judged at. A bucket is judged at from, when
// the unit could have left, so that waking late costs it no rate. A window is
// judged at now, because its count must hold in real time.
func (r *rule) clock(from, now instant) instant {
	if r.Algorithm.isBucket() {
		return from
	}
	return now
}

func (r *rule) holds(p patience) int64 {
	if p == inSteps {
		return max(r.capacity, r.step)
	}
	return r.capacity
}

// level is the highest load at which n fits, or -1 if it never does.
func (r *rule) level(n int64, p patience) int64 {
	switch holds := r.holds(p); {
	case r.textbook:
		return holds - 1
	case n <= holds:
		return holds - n
	case p != nowOrNever || r.Algorithm == LeakyBucket:
		return 0
	}
	return -1
}

// charge adds n to a state that has been advanced.
func (r *rule) charge(s *state, n int64) {
	if n > r.capacity && !r.Algorithm.isBucket() && !r.textbook {
		// A window's debt is paid in time: it stays full for as many periods as n fills.
		owed := min(time.Duration(product((n-1)/r.Count, r.Period).floor(1)), never-s.end)
		s.at, s.end, n = s.at+owed, s.end+owed, r.capacity
	}
	s.used, s.charged = plus(s.used, n), s.at
}

// settle makes n, charged at since, count as if it had left now.
func (r *rule) settle(s *state, n int64, since, now instant) {
	if r.Algorithm.isBucket() {
		now -= catchUp
	} else {
		n = min(n, r.capacity)
	}
	if now <= since || now < s.charged || r.textbook {
		return
	}
	if w, ok := r.meter.(*rollingWindow); ok {
		w.redate(s, since, now)
	}
	if load := r.advance(s, now); load <= n {
		r.charge(s, n-load)
		if r.Algorithm.isBucket() {
			s.carry = 0
		}
	}
}
