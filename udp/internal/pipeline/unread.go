package pipeline

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/shaper/driver/unread"
	"github.com/throttle/throttle/udp/internal/rules"
)

// An unreadGate says whether the reader of an Output is too far behind for
// another unit: whether its key has used up its [unread.Allowance].
// Units count as unread from when they enter the outputBuffer, so that neither
// it nor the pipe saves up a burst. It belongs to outputBuffer.put.
type unreadGate struct {
	driver    *driver.Driver[Unit]
	output    Output
	rules     rules.Rules
	networkOf func(rules.Datagram) string // nil without networks
	scratch   []byte
	counter   *unread.Counter
	maxBytes  int64       // the allowance of the byte limits, which holds for the buffer and not the pipe
	stale     atomic.Bool // the limits have changed

	hasOwnByteLimits bool // some key or network has one, which maxBytes does not cover

	added      int64   // units so far, which is also the position in the output
	batches    []batch // oldest first: those with counted units that the reader has not wholly taken
	hasCounted bool    // the current batch has a unit that is not exempt
	hasAsked   bool    // the Output has been asked what is taken since this batch began
}

// A batch is units that entered the buffer together.
type batch struct {
	end int64 // the position of its last unit
	at  time.Time
}

// An unreadClass is a unit's key, and the key or network whose limits it has.
type unreadClass struct{ key, limitsOf unread.Class }

func newUnreadGate(p *Pipeline) (*unreadGate, error) {
	expanded, networkOf, err := p.config.Rules.ExpandNetworks()
	if err != nil {
		return nil, err
	}
	g := &unreadGate{driver: p.driver, output: p.config.Output, rules: expanded, networkOf: networkOf}
	g.scratch = make([]byte, 0, rules.ScratchSize)
	g.counter = unread.NewCounter(&expanded.Config, expanded.Key != nil, 0)
	for _, limits := range expanded.LimitsFor {
		g.hasOwnByteLimits = g.hasOwnByteLimits || shaper.Limits(limits).Counts(shaper.Bytes)
	}
	g.stale.Store(true)
	return g, nil
}

func (g *unreadGate) readLimits() {
	g.stale.Store(false)
	stats := g.driver.Stats()
	g.counter.SetLimits(stats)
	g.maxBytes = unread.Unlimited
	for _, limit := range slices.Concat(stats.Limits, stats.Total) {
		if limit.Measure == shaper.Bytes && !limit.IsUnlimited() {
			g.maxBytes = min(g.maxBytes, unread.DueWithin(limit, unread.Time))
		}
	}
}

// boundsBacklog reports whether the allowances alone keep the limits at a reader that has stopped.
func (g *unreadGate) boundsBacklog() bool { return g.counter.NeedsCounting() && !g.hasOwnByteLimits }

func (g *unreadGate) beginBatch() {
	g.hasAsked = false
	if g.stale.Load() {
		g.readLimits()
	}
}

// classify returns the allowance that a unit counts against. A unit that matches
// Pass, or has no count limit, is exempt.
func (g *unreadGate) classify(u *Unit) unreadClass {
	exempt := unreadClass{key: unread.Exempt}
	if !g.counter.NeedsCounting() || g.rules.Pass != nil && g.rules.Pass(u.Payload) {
		return exempt
	}
	class := unreadClass{unread.Plain, unread.Plain}
	if g.rules.Key != nil {
		class.key = g.counter.ClassOf(g.rules.Key(g.scratch, u.Datagram))
		class.limitsOf = class.key
	}
	if g.networkOf != nil {
		class.limitsOf = g.counter.ClassOf(append(g.scratch, g.networkOf(u.Datagram)...))
	}
	if _, allowance := g.counter.RoomUnder(class.key, class.limitsOf); !allowance.NeedsCounting() {
		return exempt
	}
	return class
}

// hasRoom asks the Output at most once a batch, as that takes a system call.
func (g *unreadGate) hasRoom(class unreadClass) bool {
	if class.key == unread.Exempt {
		return true
	}
	room, _ := g.counter.RoomUnder(class.key, class.limitsOf)
	if room <= 0 && !g.hasAsked {
		g.readLimits() // a shared limit changes without an Update
		g.forgetTaken()
		room, _ = g.counter.RoomUnder(class.key, class.limitsOf)
	}
	return room > 0
}

// isReaderLate reports whether a unit has been unread for longer than scheduling
// explains. Until then a full allowance may be a burst that the reader has not yet seen.
func (g *unreadGate) isReaderLate() bool {
	return len(g.batches) > 0 && time.Since(g.batches[0].at) >= unread.Time
}

func (g *unreadGate) add(class unreadClass) {
	g.added++
	if class.key == unread.Exempt {
		return
	}
	g.hasCounted = true
	if g.counter.Add(g.added, 1, class.key) {
		g.forgetTaken()
	}
}

func (g *unreadGate) endBatch() {
	if g.hasCounted {
		g.hasCounted = false
		g.batches = append(g.batches, batch{g.added, time.Now()})
	}
}

// forgetTaken asks the Output what its reader has taken, and stops counting that.
func (g *unreadGate) forgetTaken() {
	g.hasAsked = true
	taken := g.output.Taken()
	g.counter.Forget(taken)
	for len(g.batches) > 0 && g.batches[0].end <= taken {
		g.batches = g.batches[1:]
	}
}

// await polls until isReady, as no event tells of a read from a pipe. It
// reports false if stop is closed first.
func (g *unreadGate) await(class unreadClass, stop <-chan struct{}, isReady func() bool) bool {
	start, before := time.Now(), g.counter.Units()
	_, allowance := g.counter.RoomUnder(class.key, class.limitsOf)
	for !isReady() {
		select {
		case <-stop:
			return false
		case <-time.After(allowance.Pause(time.Since(start))):
		}
		g.hasAsked = false
	}
	if time.Since(start) >= unread.StallTime {
		// The reader took these units only now. Charge them to the limits as of now,
		// or the credit earned during the stall would send a second burst after them.
		g.driver.Redate(shaper.Cost{Units: before - g.counter.Units()}, start)
	}
	return true
}
