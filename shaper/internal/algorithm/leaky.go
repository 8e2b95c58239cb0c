package algorithm

import "github.com/throttle/throttle/shaper/internal/limit"

// leakyRule spaces units evenly: one may leave once the one before it has had
// its cost ÷ rate.
//
// That is a token bucket (token.go) of size one, which any unit may overdraw
// ([Rule.Level]). The unit leaves when the bucket is full, and the next waits
// until the debt is repaid: in its caller, or in a queue of package fairqueue.
func leakyRule(l limit.Limit) Rule {
	return Rule{meter: &tokenBucket{l.Count, l.Period}, Capacity: 1, step: earned(l, StepTime), chunk: chunkOf(l), overdraws: true}
}
