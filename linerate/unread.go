package linerate

import (
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/unread"
)

// UnreadUnlimited, as [Config.Unread], lets the pipe to the reader fill up.
const UnreadUnlimited = unread.Unlimited

// noReadTime is the wait for a first read that Config.OnNoRead is told of. Most programs start sooner.
const noReadTime = 5 * time.Second

// An unreadGate holds the output back while its reader is behind. Without it,
// a reader that stalls would find a pipeful waiting, and act on it all at once.
type unreadGate struct {
	*Pipe
	counter *unread.Counter
	classes *classifier
	stale   atomic.Bool // the limits have changed

	hasWaited bool // for the reader
}

func newUnreadGate(p *Pipe) *unreadGate {
	counter := unread.NewCounter(&p.config.Shaping, p.config.Key != nil, p.config.Unread)
	g := &unreadGate{Pipe: p, counter: counter, classes: &classifier{counter: counter}}
	g.stale.Store(true)
	return g
}

func (g *unreadGate) readLimits() {
	g.stale.Store(false)
	g.counter.SetLimits(g.shaper.Stats())
}

// forward writes s, no faster than the reader makes room for it.
func (g *unreadGate) forward(s span) {
	if g.stale.Load() {
		g.readLimits()
	}
	for s.class != unread.Exempt && s.units > 0 && len(s.data) > 0 {
		room, a := g.counter.Room(s.class)
		if !a.NeedsCounting() {
			break
		}
		if room <= 0 {
			if !g.awaitRoom(s.class) {
				g.abandon(s)
				return
			}
			continue
		}
		// Units that share a mark are seen to be taken only together, so a mark has few.
		head, tail := s, span{}
		if most := min(room, max(1, a.Units/16)); most < int64(s.units) {
			head, tail = s.cutAt(firstLines(s.data, most, g.delimiter))
		}
		g.write(head)
		g.mark(head)
		s = tail
	}
	if s.units > 0 || len(s.data) > 0 {
		g.write(s)
	}
}

func (g *unreadGate) mark(s span) {
	if g.counter.Add(g.out.Written()+int64(len(g.gathered.buf)), s.units, s.class) {
		g.look()
	}
}

// look forgets the units that the reader has taken.
func (g *unreadGate) look() { g.counter.Forget(g.out.Taken()) }

// awaitRoom waits until a unit of class c may be written. It reports false if the Pipe ends first.
func (g *unreadGate) awaitRoom(c unread.Class) bool {
	g.flush()
	g.readLimits() // a shared limit changes without an Update
	start := time.Now()
	for !g.cutOff {
		before := g.counter.Units()
		g.look()
		room, a := g.counter.Room(c)
		if room > 0 {
			return time.Since(start) < unread.StallTime || g.chargeBacklog(before-g.counter.Units(), start, room, a)
		}
		if !g.hasWaited && g.config.OnNoRead != nil && g.out.Taken() <= 0 {
			defer time.AfterFunc(noReadTime, g.config.OnNoRead).Stop()
		}
		g.hasWaited = true
		if !g.pause(a, time.Since(start)) {
			break
		}
	}
	return false
}

// pause waits until the next look at the pipe. Waiting for the pipe to empty costs nothing at all.
func (g *unreadGate) pause(a unread.Allowance, waited time.Duration) bool {
	d := a.Pause(waited)
	if g.counter.Units() == 1 || waited >= unread.LongestPause {
		return g.out.AwaitEmpty(d)
	}
	return g.out.Sleep(d)
}

// chargeBacklog makes the units that a stalled reader has just taken count as
// written only now. The Shaper can do that for all units together. For single
// keys, the output rests for as long as the key's own units are worth.
func (g *unreadGate) chargeBacklog(all int64, since time.Time, ofKey int64, a unread.Allowance) bool {
	g.shaper.Redate(shaper.Cost{Units: all}, since)
	if g.config.Key == nil {
		return true
	}
	return g.out.Sleep(a.Duration(ofKey - 1))
}

// afterFlush waits for the reader to take a unit that must be alone in the
// pipe. The limit counts from the end of the flush, so it then spaces the reads.
// The last unit needs no spacing, and its reader may be waiting for our exit.
func (g *unreadGate) afterFlush() {
	if g.counter.Allowance().Units == 1 && g.counter.Units() > 0 && g.shaper.Stats().Queued.Units > 0 {
		g.awaitRoom(unread.Plain)
	}
}
