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
	// WaitInChunks is WaitInSteps with the larger steps of raw bytes.
	WaitInChunks
)

// A Rule is a resolved limit with its arithmetic. It can judge any number of states.
type Rule struct {
	meter
	limit.Limit
	Capacity int64 // the most that fits at once

	step, chunk int64 // see StepIn
	overdraws   bool  // any cost passes when the limit is at rest
	textbook    bool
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

// earned is what l earns in d, and at least 1.
func earned(l limit.Limit, d time.Duration) int64 {
	return max(1, arith.Mul(l.Count, d).Floor(int64(l.Period)))
}

// chunkOf is the step of raw bytes. Each write costs a wake-up, and perhaps a packet,
// so it is 16 KiB. But it takes 10 ms of the rate at least, and 100 ms at most.
func chunkOf(l limit.Limit) int64 {
	return min(max(16<<10, earned(l, 10*time.Millisecond)), earned(l, 100*time.Millisecond))
}

// StepIn is the least piece worth cutting from a stream in mode m, or 0 if m has no steps.
func (r *Rule) StepIn(m Mode) int64 {
	switch m {
	case WaitInSteps:
		return r.step
	case WaitInChunks:
		return r.chunk
	}
	return 0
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
func (r *Rule) Holds(m Mode) int64 { return max(r.Capacity, r.StepIn(m)) }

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
	case m == WaitInChunks: // small writes share one wake-up
		return r.FallsTo(s, min(level, r.Holds(m)-r.chunk))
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

// redate makes the latest n that were charged count from now.
func (r *Rule) redate(s *State, n int64, since, now Instant) {
	if r.isBucket() {
		now -= CatchUp // a slow write is forgiven as a late wake-up is
	} else {
		n = min(n, r.Capacity)
	}
	if now <= since || r.textbook {
		return
	}
	r.Advance(s, now)
	s.Charged = s.At
	// Used holds the latest charges. Any that it lacks have aged, and are brought back.
	aged := n - s.Used
	if aged < 0 {
		return
	}
	s.Used = n
	switch r.Algorithm {
	case limit.TokenBucket, limit.LeakyBucket:
		s.Carry = 0
	case limit.SlidingWindow:
		s.Carry = max(0, s.Carry-aged)
	case limit.RollingWindow:
		s.forgetNewest(aged)
	}
}
