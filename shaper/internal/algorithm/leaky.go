package algorithm

import "github.com/throttle/throttle/shaper/internal/limit"

// leakyRule spaces units evenly: one may leave once the one before it has had
// its cost ÷ rate.
//
// That is a token bucket of size one, which any unit may overdraw. The unit
// leaves when the bucket is full, and the next waits until the debt is repaid.
// The queue in which it waits is in package fairqueue.
func leakyRule(l limit.Limit) Rule {
	return Rule{meter: &tokenBucket{l.Count, l.Period}, Capacity: 1, Step: perStep(l), overdraws: true}
}
