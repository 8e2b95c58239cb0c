package shaper

// Reason says why a unit was dropped. Callers of [Shaper.Discard] and
// [Shaper.Lost] may add their own.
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
	ReasonSend     Reason = "send"     // passed, but could not be sent; see [Shaper.Lost]
)

// Stats is a Shaper's account at one moment. In each measure,
// Received = Forwarded + Dropped + Queued.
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

// tally keeps the counts. What is queued is whatever the others leave.
type tally struct {
	confirms                     bool // units count as forwarded only through Driver.Sent
	received, forwarded, dropped Cost
	reasons                      []reasonCount // a handful, so quicker than a map
}

type reasonCount struct {
	reason Reason
	units  int64
}

func (t *tally) receive(c Cost) { t.received = t.received.plus(c) }
func (t *tally) queued() Cost   { return t.received.minus(t.forwarded).minus(t.dropped) }

func (t *tally) drop(c Cost, why Reason) {
	t.dropped = t.dropped.plus(c)
	for i := range t.reasons {
		if t.reasons[i].reason == why {
			t.reasons[i].units += c.Units
			return
		}
	}
	t.reasons = append(t.reasons, reasonCount{why, c.Units})
}

// count records a verdict: forwarded if why is empty.
func (t *tally) count(c Cost, why Reason) {
	if why != "" {
		t.drop(c, why)
	} else if !t.confirms {
		t.forwarded = t.forwarded.plus(c)
	}
}

// Stats returns the counts so far.
func (s *Shaper[T]) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := &s.tally
	stats := Stats{
		Received: t.received, Forwarded: t.forwarded, Dropped: t.dropped,
		Queued:    t.queued(),
		DroppedBy: make(map[Reason]int64, len(t.reasons)),
		Limits:    append([]Limit(nil), s.resolved...),
		Total:     append([]Limit(nil), s.resolvedTotal...),
		Paused:    s.paused,
		StoreErr:  s.storeErr(),
		Keys:      s.keys.flows.len, Overflowed: s.keys.overflowed,
	}
	for _, r := range t.reasons {
		stats.DroppedBy[r.reason] = r.units
	}
	return stats
}

// Discard drops a unit that the caller has judged itself, so that it is
// counted and reaches the drop callback like any other.
func (s *Shaper[T]) Discard(unit T, why Reason) {
	cost := s.costOf(unit)
	s.mu.Lock()
	s.tally.receive(cost)
	s.tally.drop(cost, why)
	s.mu.Unlock()
	s.hooks.Drop(unit, why)
}

// Bypass forwards a unit that the caller has judged itself, such as the rest
// of one that has passed. It is counted but not charged, even after Close.
// With a queue, the caller must see to it that no Forward is under way.
func (s *Shaper[T]) Bypass(unit T) {
	cost := s.costOf(unit)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally.receive(cost)
	s.tally.count(cost, "")
	s.callBack([]item[T]{{unit: unit}})
}

// Lost recounts as dropped what was forwarded but could not be sent.
func (s *Shaper[T]) Lost(cost Cost, why Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally.forwarded = s.tally.forwarded.minus(cost)
	s.tally.drop(cost, why)
}
