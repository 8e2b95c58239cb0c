package fairqueue

import "github.com/throttle/throttle/shaper/internal/limit"

// Leases is for keys whose credit comes from a store, under a total. Such
// credit is good for milliseconds, so it is fetched only when the key's turn at
// the total has come. The round then waits for it.
type Leases[T any] interface {
	// AtHand reports whether k could let c pass, but for a round trip.
	AtHand(k *Key[T], c limit.Cost, now Instant) bool
	// FetchRound sends for the credit of first, and of the keys whose turns are near.
	FetchRound(first *Key[T], now Instant)
}

// ownDue says when the limits of k let its first unit go. If deferred, that
// takes credit which is yet to be fetched.
func (q *Queue[T]) ownDue(k *Key[T], from, now Instant) (due Instant, deferred bool) {
	c := k.backlog.head.Cost
	if q.Leases != nil && q.Leases.AtHand(k, c, now) {
		return from, true
	}
	return q.keys.Own(k).Due(c, q.Mode, from, now), false
}

// Round yields the keys that take turns at the total, each with the cost of its first unit.
func (q *Queue[T]) Round(yield func(*Key[T], limit.Cost) bool) {
	for k := q.schedule.first; k != nil; k = k.backlog.next {
		if k.Waiting() && !yield(k, k.backlog.head.Cost) {
			return
		}
	}
}
