package fairqueue

import "github.com/throttle/throttle/shaper/internal/limit"

// A Key judges the units of a [Flow].
type Key interface {
	// Due says when the key's own limits may let c go. It charges nothing.
	Due(c limit.Cost, from, now Instant) Instant
	// Admit charges c to the key and the total if it fits by now, and says when it
	// fits. keepsTurn has the other flows wait until then, or until [Queue.WakeRound].
	Admit(c limit.Cost, from, now Instant) (at Instant, keepsTurn bool)
	// Left is told the Hash of each unit that leaves the flow.
	Left(hash uint64)
	// Retire is told when the flow is empty and the queue has let go of it.
	Retire()
}

// A Flow is one key's waiting units, and its place in the schedule.
type Flow[T any] struct {
	Key      Key
	Most     limit.Cost // that it may hold
	overhead int64

	head, tail *node[T]
	cost       limit.Cost
	size       int64

	due     Instant  // when it is next looked at, or inRound
	next    *Flow[T] // in the round
	deficit int64
	codel   codel
}

// A node holds a queued unit. It is on two lists: its flow's, and that of all
// nodes in order of arrival, which finds the ones that have waited too long.
type node[T any] struct {
	Item[T]
	flow         *Flow[T]
	next         *node[T]
	older, newer *node[T]
}

// Start readies a flow that is new or retired. overhead is the memory that its key takes.
func (f *Flow[T]) Start(key Key, overhead int64) {
	*f = Flow[T]{Key: key, overhead: overhead, due: never}
}

// Waiting reports whether f, which may be nil, holds any unit.
func (f *Flow[T]) Waiting() bool { return f != nil && f.head != nil }

// HasRoom reports whether cost fits f, which may be nil. An empty flow takes any unit.
func (f *Flow[T]) HasRoom(cost limit.Cost) bool {
	return !f.Waiting() || f.cost.Plus(cost).Within(f.Most)
}
