package algorithm

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// Together, StepTime and CatchUp are the 10 ms by which output may exceed the rate.
const (
	// StepTime is the least time worth sleeping for. What falls due within it
	// is one step, and leaves together.
	StepTime = time.Millisecond
	// CatchUp is how much of a late wake-up a bucket makes good.
	CatchUp = 9 * time.Millisecond
)

// Mode says whether a cost can wait for its turn.
type Mode uint8

const (
	// NoWait refuses what does not fit now.
	NoWait Mode = iota
	// Wait also lets a cost above the capacity pass, once the limit is at rest.
	Wait
	// WaitInSteps is Wait, and a bucket holds at least one step.
	WaitInSteps
)

// A Rule is a resolved limit with its arithmetic. It can judge any number of states.
type Rule struct {
	meter
	limit.Limit
	Capacity int64 // the most that fits at once
	Step     int64 // the least piece worth cutting from a stream that waits

	overdraws bool // any cost passes when the limit is at rest
	textbook  bool
}

var ruleMakers = [...]func(limit.Limit) Rule{
	limit.TokenBucket:   tokenRule,
	limit.LeakyBucket:   leakyRule,
	limit.FixedWindow:   fixedRule,
	limit.SlidingWindow: slidingRule,
	limit.RollingWindow: rollingRule,
}

func newRule(l limit.Limit, textbook bool) Rule {
	r := ruleMakers[l.Algorithm](l)
	r.Limit = l
	if textbook {
		return textbookRule(r)
	}
	return r
}

// perStep is what l earns in one StepTime, and at least 1.
func perStep(l limit.Limit) int64 {
	return max(1, arith.Mul(l.Count, StepTime).Floor(int64(l.Period)))
}

func (r *Rule) isBucket() bool { return limit.IsBucket(r.Algorithm) }

// JudgedAt picks the time for a decision. A bucket is judged at from, when the
// unit could have left, so that waking late costs it no rate. A window is
// judged at now, because its count must hold in real time.
func (r *Rule) JudgedAt(from, now Instant) Instant {
	if r.isBucket() {
		return from
	}
	return now
}

// Holds is the most that fits at once in mode m.
func (r *Rule) Holds(m Mode) int64 {
	if m == WaitInSteps {
		return max(r.Capacity, r.Step)
	}
	return r.Capacity
}

// Level is the highest load at which n fits, or -1 if it never does.
func (r *Rule) Level(n int64, m Mode) int64 {
	switch holds := r.Holds(m); {
	case r.textbook:
		return holds - 1
	case n <= holds:
		return holds - n
	case m != NoWait || r.overdraws:
		return 0
	}
	return -1
}

func (r *Rule) fits(load, n int64, m Mode) bool { return load <= r.Level(n, m) || n <= 0 }

// due says when n, which does not fit now, is worth offering again.
func (r *Rule) due(s *State, n int64, m Mode, now Instant) Instant {
	switch level := r.Level(n, m); {
	case level < 0:
		return Never
	case m == NoWait:
		return now + 1 // nobody waits, so spare the arithmetic
	default:
		return r.FallsTo(s, level)
	}
}

// charge adds n to a state that has been advanced.
func (r *Rule) charge(s *State, n int64) {
	if n > r.Capacity {
		n = r.borrow(s, n)
	}
	s.Used = arith.Add(s.Used, n)
	s.Charged = s.At
}

// borrow takes on a cost above the capacity, and returns what to count of it.
// A bucket just goes below zero. A window would forget the excess at its end,
// so it stays full for as many periods as n fills.
func (r *Rule) borrow(s *State, n int64) int64 {
	if r.isBucket() || r.textbook {
		return n
	}
	owed := time.Duration(arith.Mul((n-1)/r.Count, r.Period).Floor(1))
	owed = min(owed, Never-s.End)
	s.At += owed
	s.End += owed
	return r.Capacity
}

// redate makes n, charged at since, count as if it had left now: the load is
// topped up to what n alone would have made it.
func (r *Rule) redate(s *State, n int64, since, now Instant) {
	if r.isBucket() {
		now -= CatchUp // a slow write is forgiven as a late wake-up is
	} else {
		n = min(n, r.Capacity)
	}
	if now <= since || now < s.Charged || r.textbook {
		return
	}
	if r.Algorithm == limit.RollingWindow {
		redateSlots(s, since, now)
	}
	if load := r.Advance(s, now); load <= n {
		r.charge(s, n-load)
		if r.isBucket() {
			s.Carry = 0
		}
	}
}
