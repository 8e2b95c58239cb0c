package shaper

import (
	"maps"
	"slices"

	"github.com/throttle/throttle/shaper/internal/fairqueue"
)

// Reason says why a unit was dropped. A front end may add its own, through a [Driver].
type Reason string

// The reasons that a Shaper gives.
const (
	ReasonRate     Reason = "rate"     // over the limit, with no queue to wait in
	ReasonOversize Reason = "oversize" // more than the limit can ever hold
	ReasonQueue    Reason = "queue"    // the queue was full
	ReasonDelay    Reason = "delay"    // waited longer than MaxDelay
	ReasonCoDel    Reason = "codel"    // the queue's delay stood too long
	ReasonPaused   Reason = "paused"   // came during a pause, with no queue to wait in
	ReasonClosed   Reason = "closed"   // waited at Close, or came after it
	ReasonStore    Reason = "store"    // could not wait for the store of [Sharing] to return
	ReasonClock    Reason = "clock"    // came with a time that cannot be used; see [Shaper.HandleAt]
	ReasonPanic    Reason = "panic"    // was blocked behind a unit of its batch whose callback panicked
	ReasonSend     Reason = "send"     // passed, but could not be sent; see [Driver.Lost]
)

var reasons = [fairqueue.Verdicts]Reason{
	fairqueue.OverRate:   ReasonRate,
	fairqueue.Oversize:   ReasonOversize,
	fairqueue.QueueFull:  ReasonQueue,
	fairqueue.TooLate:    ReasonDelay,
	fairqueue.CoDelDrop:  ReasonCoDel,
	fairqueue.Paused:     ReasonPaused,
	fairqueue.Closed:     ReasonClosed,
	fairqueue.StoreAway:  ReasonStore,
	fairqueue.WrongClock: ReasonClock,
	fairqueue.Panicked:   ReasonPanic,
}

// Stats is a Shaper's account at one moment. In each measure,
// Received = Forwarded + Dropped + Queued, and only Queued ever falls.
type Stats struct {
	Received, Forwarded, Dropped, Queued Cost
	// DroppedBy counts dropped units by reason.
	DroppedBy map[Reason]int64

	// Limits and Total are those in force, with every default written out.
	Limits, Total []Limit
	Paused        bool
	// StoreErr says why the store of [Config.Sharing] is not working, if it is not.
	StoreErr error

	// Keys is how many keys are remembered.
	Keys int
	// Overflowed counts the units whose key found MaxKeys others busy.
	Overflowed int64
}

// counts keeps the account. What is queued is whatever the others leave.
type counts struct {
	received, passed, dropped Cost
	charged                   int64 // units
	byVerdict                 [fairqueue.Verdicts]int64

	// A Driver reports what became of the units that passed.
	confirms   bool
	sent, lost Cost
	byReason   map[Reason]int64 // of those it lost or discarded
}

func (c *counts) receive(cost Cost) { c.received = c.received.Plus(cost) }

func (c *counts) count(cost Cost, v fairqueue.Verdict) {
	if v == fairqueue.Pass {
		c.passed = c.passed.Plus(cost)
		return
	}
	c.dropped = c.dropped.Plus(cost)
	c.byVerdict[v] += cost.Units
}

// unconfirmed is how many units have passed, and are not yet sent or lost.
func (c *counts) unconfirmed() int64 { return c.passed.Units - c.sent.Units - c.lost.Units }

// Stats returns the counts so far.
func (s *Shaper[T]) Stats() Stats {
	s.gate.Lock()
	defer s.gate.Unlock()
	c := &s.counts
	stats := Stats{
		Received:   c.received,
		Forwarded:  c.passed,
		Dropped:    c.dropped.Plus(c.lost),
		DroppedBy:  map[Reason]int64{},
		Limits:     slices.Clone(s.limits.Rules().Limits),
		Paused:     s.gate.paused,
		StoreErr:   s.limits.Err(),
		Keys:       s.keys.Len(),
		Overflowed: s.keys.Overflowed(),
	}
	if c.confirms {
		stats.Forwarded = c.sent
	}
	stats.Queued = stats.Received.Minus(stats.Forwarded).Minus(stats.Dropped)
	if s.keyed() {
		stats.Total = stats.Limits
		stats.Limits = slices.Clone(s.keys.Rules().Limits)
	}
	maps.Copy(stats.DroppedBy, c.byReason)
	for verdict, units := range c.byVerdict {
		if units > 0 {
			stats.DroppedBy[reasons[verdict]] += units
		}
	}
	return stats
}
