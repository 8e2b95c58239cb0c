package pipeline

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/unread"
	"github.com/throttle/throttle/udp/internal/rules"
)

// An unreadGate says whether the reader of an Output is too far behind for
// another unit. Units count as unread from when they enter the outputBuffer, so
// that neither it nor the pipe saves up a burst. It belongs to outputBuffer.put.
type unreadGate struct {
	driver    *shaper.Driver[Unit]
	output    Output
	rules     rules.Rules
	networkOf func(rules.Datagram) string // nil without networks
	scratch   []byte
	counter   *unread.Counter
	maxBytes  int64       // the allowance of the byte limits, which holds for the buffer and not the pipe
	stale     atomic.Bool // the limits have changed

	hasOwnByteLimits bool // some key or network has one, which maxBytes does not cover

	added      int64   // units, which is also the position in the output
	batches    []batch // that have counted units and are not wholly taken
	hasCounted bool    // a unit that is in none of those
	hasLooked  bool    // since the batch began
}

type batch struct {
	end int64
	at  time.Time
}

// An unreadClass is a unit's key, and the key or network whose limits it has.
type unreadClass struct{ key, like unread.Class }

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
	g.hasLooked = false
	if g.stale.Load() {
		g.readLimits()
	}
}

// classify calls a unit exempt also if no allowance could hold it back, so that it is not counted.
func (g *unreadGate) classify(u *Unit) unreadClass {
	exempt := unreadClass{key: unread.Exempt}
	if !g.counter.NeedsCounting() || g.rules.Pass != nil && g.rules.Pass(u.Payload) {
		return exempt
	}
	class := unreadClass{unread.Plain, unread.Plain}
	if g.rules.Key != nil {
		class.key = g.counter.ClassOf(g.rules.Key(g.scratch, u.Datagram))
		class.like = class.key
	}
	if g.networkOf != nil {
		class.like = g.counter.ClassOf(append(g.scratch, g.networkOf(u.Datagram)...))
	}
	if _, allowance := g.counter.RoomLike(class.key, class.like); !allowance.NeedsCounting() {
		return exempt
	}
	return class
}

// hasRoom asks the Output at most once a batch, as that takes a system call.
func (g *unreadGate) hasRoom(class unreadClass) bool {
	if class.key == unread.Exempt {
		return true
	}
	room, _ := g.counter.RoomLike(class.key, class.like)
	if room <= 0 && !g.hasLooked {
		g.readLimits() // a shared limit changes without an Update
		g.look()
		room, _ = g.counter.RoomLike(class.key, class.like)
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
		g.look()
	}
}

func (g *unreadGate) endBatch() {
	if g.hasCounted {
		g.hasCounted = false
		g.batches = append(g.batches, batch{g.added, time.Now()})
	}
}

// look forgets the units that the reader has taken.
func (g *unreadGate) look() {
	g.hasLooked = true
	taken := g.output.Taken()
	g.counter.Forget(taken)
	for len(g.batches) > 0 && g.batches[0].end <= taken {
		g.batches = g.batches[1:]
	}
}

// await looks again and again until isReady, as no event tells of a read. It
// reports false if stop is closed first.
func (g *unreadGate) await(class unreadClass, stop <-chan struct{}, isReady func() bool) bool {
	start, before := time.Now(), g.counter.Units()
	_, allowance := g.counter.RoomLike(class.key, class.like)
	for !isReady() {
		select {
		case <-stop:
			return false
		case <-time.After(allowance.Pause(time.Since(start))):
		}
		g.hasLooked = false
	}
	if time.Since(start) >= unread.StallTime {
		// What the reader has only now taken counts from now, so no burst follows it.
		g.driver.Redate(shaper.Cost{Units: before - g.counter.Units()}, start)
	}
	return true
}
