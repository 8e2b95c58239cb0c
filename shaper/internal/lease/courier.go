package lease

import (
	"errors"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/store"
)

// A courier is the part of a purse that goes to the store: one trip at a time,
// and never with the gate's lock, so a store that hangs holds up nothing else.
type courier struct {
	gate  Host
	terms terms

	seen      ledger // as the last trip left it
	joined    bool
	offset    time.Duration // the ledger's time, less the gate's
	returned  instant
	polite    int // how many more leases to space out, since a rival was seen
	roundTrip time.Duration
	err       error // of the last trip
	stall     stall // to be reported on the next

	underWay chan struct{} // closed when the trip is over
	timer    *time.Timer   // for trips that no unit asks for
}

func (p *Client) depart(r *request) *trip {
	t := &trip{
		terms: p.terms, known: p.seen.clone(), joined: p.joined, lost: p.joined && p.err != nil,
		old: p.lease, claim: p.claim, stall: p.stall, request: r,
	}
	p.lease, p.claim, p.stall, p.underWay = nil, claim{}, stall{}, make(chan struct{})
	return t
}

// dispatch makes a trip in the background.
func (p *Client) dispatch(t *trip) {
	go func() {
		err := t.run()
		p.gate.Lock()
		defer p.gate.Unlock()
		p.arrive(t, err)
	}()
}

// travel makes a trip, letting go of the lock meanwhile.
func (p *Client) travel(t *trip) {
	p.gate.Unlock()
	err := t.run()
	p.gate.Lock()
	p.arrive(t, err)
}

func (p *Client) arrive(t *trip, err error) {
	was, changed := p.err, err == nil && !slices.Equal(t.limits, p.seen.limits)
	p.err, p.returned, p.quietUntil = err, p.gate.Now(), 0
	if err == nil {
		p.unpack(t)
	} else {
		p.callIn(poll)
	}
	if changed {
		p.rules = algorithm.NewRules(t.limits, false)
		p.terms.Changed()
	}
	close(p.underWay)
	p.underWay = nil
	p.terms.Wake()

	news := (err == nil) != (was == nil) || errors.Is(err, store.ErrUnusable) != errors.Is(was, store.ErrUnusable)
	if notify := p.terms.Notify; news && notify != nil && !p.gate.Closed() {
		p.unlocked(func() { notify(err) })
	}
	if adopted := p.terms.Adopted; changed && t.joined && t.edit == nil && adopted != nil {
		p.unlocked(func() { adopted(slices.Clone(t.limits)) })
	}
}

func (p *Client) unpack(t *trip) {
	// Counting from the reply keeps us behind the store's clock, never ahead.
	p.seen, p.joined, p.offset = t.ledger, true, t.written-p.returned
	// One slow trip says more about our scheduler than about the store.
	if p.roundTrip = min(t.roundTrip, p.roundTrip+p.roundTrip/8+time.Microsecond); !t.joined {
		p.roundTrip = t.roundTrip
	}
	if t.rival {
		p.polite = politeLeases
	}
	switch p.lease, p.claim = t.lease, t.claimed; {
	case t.lease != nil:
		p.want, p.measured = Cost{}, max(p.returned, t.lease.opens-p.offset)
		p.callIn(t.lease.closes - t.written)
		if t.lease.full && p.polite > 0 {
			// Or a burst, or a new window, would go to whoever has the processor.
			p.quietUntil, p.polite = p.measured+p.term()/2, p.polite-1
		}
	case t.request != nil:
		p.quietUntil = p.returned + min(t.retry, poll)
	}
	if p.stall.cost != (Cost{}) {
		p.callIn(0)
	}
}

func (p *Client) unlocked(do func()) {
	p.gate.Unlock()
	defer p.gate.Lock()
	do()
}

// awaitReturn waits for the trip under way, and reports false if giveUp comes first.
func (p *Client) awaitReturn(giveUp <-chan time.Time) (returned bool) {
	over := p.underWay
	p.unlocked(func() {
		select {
		case <-over:
			returned = true
		case <-giveUp:
		}
	})
	return returned
}

// callIn has the store called after d, if it is then away or is owed something.
func (p *Client) callIn(d time.Duration) {
	if p.gate.Closed() {
		return
	}
	if p.timer != nil {
		p.timer.Reset(d)
		return
	}
	p.timer = time.AfterFunc(d, func() {
		p.gate.Lock()
		defer p.gate.Unlock()
		if !p.gate.Closed() && p.underWay == nil && (p.err != nil || p.owes()) {
			p.travel(p.depart(nil))
		}
	})
}

func (p *Client) owes() bool { return p.lease.hasLeftover() || p.stall.cost != (Cost{}) }

// amend changes the ledger, for every process.
func (p *Client) amend(edit func(*ledger, instant)) error {
	for p.err == nil && p.underWay != nil {
		p.awaitReturn(nil)
	}
	if p.err == nil {
		t := p.depart(nil)
		t.edit = edit
		p.travel(t)
	}
	return p.err
}

// Close hands back what is owed, unless the store is slow to take it. The gate
// is closed, so no other trip will start.
func (p *Client) Close() {
	giveUp := time.NewTimer(closeTimeout)
	defer giveUp.Stop()
	for p.underWay != nil || (p.owes() || p.claim != claim{}) && p.err == nil {
		if p.underWay == nil {
			p.dispatch(p.depart(nil))
		}
		if !p.awaitReturn(giveUp.C) {
			break
		}
	}
	if p.timer != nil {
		p.timer.Stop()
	}
}
