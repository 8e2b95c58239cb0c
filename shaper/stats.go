package shaper

import (
	"slices"

	"github.com/throttle/throttle/shaper/internal/fairqueue"
)

// Reason says why a unit was dropped. A front end may add its own.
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
	ReasonSend     Reason = "send"     // passed, but could not be sent by a front end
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

// counts are what Stats reports. What is queued is whatever the others leave.
type counts struct {
	received, passed, dropped Cost
	byVerdict                 [fairqueue.Verdicts]int64
	overflowed                int64
}

func (c *counts) count(cost Cost, v fairqueue.Verdict) {
	if v == fairqueue.Pass {
		c.passed = c.passed.Plus(cost)
		return
	}
	c.dropped = c.dropped.Plus(cost)
	c.byVerdict[v] += cost.Units
}

// Stats returns the counts so far.
func (s *Shaper[T]) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.counts
	stats := Stats{
		Received:  c.received,
		Forwarded: c.passed,
		Dropped:   c.dropped,
		Queued:    c.received.Minus(c.passed).Minus(c.dropped),
		DroppedBy: map[Reason]int64{},
		Limits:    slices.Clone(s.source.All.List()),
		Paused:    s.paused,
		StoreErr:  s.source.Err(),
	}
	if s.keyed() {
		stats.Total, stats.Limits = stats.Limits, slices.Clone(s.keys.Default().List())
		stats.Keys, stats.Overflowed = s.keys.Len(), c.overflowed
	}
	for verdict, units := range c.byVerdict {
		if units > 0 {
			stats.DroppedBy[reasons[verdict]] = units
		}
	}
	return stats
}
