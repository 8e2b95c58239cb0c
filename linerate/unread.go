package linerate

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/shaper"
)

// UnreadUnlimited, as [Config.Unread], lets the pipe to the reader fill up.
const UnreadUnlimited = math.MaxInt64

const (
	// unreadTime is how much of the rate may be unread by default: enough to
	// ride out the reader's scheduling, and only 5% of a second.
	unreadTime = 50 * time.Millisecond
	// stallTime is the wait from which a reader counts as having stalled. A
	// limit catches up on a shorter one, as on a late wake-up.
	stallTime = 10 * time.Millisecond
	// noReadTime is the wait for a first read that Config.OnNoRead is told of. Most programs start sooner.
	noReadTime = 5 * time.Second
	// pipeLines is more lines than a pipe can hold, so a bound that high needs no counting.
	pipeLines = 1 << 20
)

// An allowance is how many units may be unread under some limits.
type allowance struct {
	units    int64
	interval time.Duration // between two units, at the rate
}

// duration is how long some units take at the rate, up to unreadTime.
func (a allowance) duration(units int64) time.Duration {
	return time.Duration(min(float64(units)*float64(a.interval), float64(unreadTime)))
}

// allowanceOf takes the strictest of the count limits. Each allows what it lets
// out at once, or unreadTime of its rate if that is more.
func allowanceOf(limits []shaper.Limit) allowance {
	least := allowance{units: UnreadUnlimited}
	for _, l := range limits {
		if l.IsUnlimited() || l.Measure != shaper.Units {
			continue
		}
		if units := dueWithin(l, unreadTime); units < least.units {
			least = allowance{units, l.Period / time.Duration(l.Count)}
		}
	}
	return least
}

// dueWithin is what a resolved limit lets out at once, or its rate for d if that is more.
func dueWithin(l shaper.Limit, d time.Duration) int64 {
	atOnce := l.Count
	switch l.Algorithm {
	case shaper.LeakyBucket:
		atOnce = 1
	case shaper.TokenBucket:
		atOnce = l.Burst
	}
	return max(atOnce, int64(min(float64(l.Count)*float64(d)/float64(l.Period), 1<<62)))
}

// An unreadGate holds the output back while its reader is behind. Without it,
// a reader that stalls would find a pipeful waiting, and act on it all at once.
type unreadGate struct {
	*Pipe
	classes *classifier
	stale   atomic.Bool // the limits have changed

	hasWaited bool // for the reader

	all, perKey allowance
	own         []allowance // of the keys with limits of their own, by class

	// What is written and not known to be taken.
	marks    []mark
	units    int64
	byKey    map[class]int64
	nextLook int // the number of marks at which to look, just to forget some
}

// A mark is the end of some units in the output.
type mark struct {
	end   int64
	units int32
	class class
}

func newUnreadGate(p *Pipe) *unreadGate {
	g := &unreadGate{Pipe: p, classes: newClassifier(&p.config.Shaping), byKey: map[class]int64{}}
	for _, limits := range g.classes.ownLimits {
		g.own = append(g.own, g.allowance(limits))
	}
	g.stale.Store(true)
	return g
}

// allowance puts [Config.Unread], if it is set, in place of the default.
func (g *unreadGate) allowance(limits []shaper.Limit) allowance {
	a := allowanceOf(limits)
	if g.config.Unread > 0 {
		a.units = g.config.Unread
	}
	return a
}

func (g *unreadGate) readLimits() {
	g.stale.Store(false)
	stats := g.shaper.Stats()
	if g.config.Key == nil {
		g.all = g.allowance(stats.Limits)
		return
	}
	g.perKey, g.all = g.allowance(stats.Limits), allowanceOf(stats.Total)
	if g.all.units < UnreadUnlimited {
		g.all.units = max(g.all.units, g.config.Unread)
	}
}

// room is how many more units of class c may be written, and the allowance that says so.
func (g *unreadGate) room(c class) (int64, allowance) {
	room, tightest := g.all.units-g.units, g.all
	if c.isKey() {
		a := g.perKey
		if i, ok := c.ownIndex(); ok {
			a = g.own[i]
		}
		if left := a.units - g.byKey[c]; left < room {
			return left, a
		}
	}
	return room, tightest
}

// forward writes s, no faster than the reader makes room for it.
func (g *unreadGate) forward(s span) {
	if g.stale.Load() {
		g.readLimits()
	}
	for s.class != exemptClass && s.units > 0 && len(s.data) > 0 {
		room, a := g.room(s.class)
		if a.units > pipeLines {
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
		if most := min(room, max(1, a.units/16)); most < int64(s.units) {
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
	g.marks = append(g.marks, mark{g.out.Written() + int64(len(g.gathered.buf)), s.units, s.class})
	g.units += int64(s.units)
	if s.class.isKey() {
		g.byKey[s.class] += int64(s.units)
	}
	if len(g.marks) > g.nextLook {
		g.look()
	}
}

// look forgets the units that the reader has taken.
func (g *unreadGate) look() {
	taken, n := g.out.Taken(), 0
	for ; n < len(g.marks) && g.marks[n].end <= taken; n++ {
		m := g.marks[n]
		g.units -= int64(m.units)
		if m.class.isKey() {
			if g.byKey[m.class] -= int64(m.units); g.byKey[m.class] == 0 {
				delete(g.byKey, m.class)
			}
		}
	}
	g.marks = g.marks[:copy(g.marks, g.marks[n:])]
	g.nextLook = 2*len(g.marks) + batchSize
}

// awaitRoom waits until a unit of class c may be written. It reports false if the Pipe ends first.
func (g *unreadGate) awaitRoom(c class) bool {
	g.flush()
	g.readLimits() // a shared limit changes without an Update
	start := time.Now()
	for !g.cutOff {
		before := g.units
		g.look()
		room, a := g.room(c)
		if room > 0 {
			return time.Since(start) < stallTime || g.chargeBacklog(before-g.units, start, room, a)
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

// pause waits until the next look at the pipe. It looks several times in the
// span that a stands for, so that a slow reader never runs dry, and less often
// as a stall goes on. Waiting for the pipe to empty costs nothing at all.
func (g *unreadGate) pause(a allowance, waited time.Duration) bool {
	const shortest, longest = 20 * time.Microsecond, time.Second
	d := max(shortest, a.duration(a.units)/8, min(waited/4, unreadTime+waited/64, longest))
	if g.units == 1 || waited >= longest {
		return g.out.AwaitEmpty(d)
	}
	return g.out.Sleep(d)
}

// chargeBacklog makes the units that a stalled reader has just taken count as
// written only now. The Shaper can do that for all units together. For single
// keys, the output rests for as long as the key's own units are worth.
func (g *unreadGate) chargeBacklog(all int64, since time.Time, ofKey int64, a allowance) bool {
	g.shaper.Redate(shaper.Cost{Units: all}, since)
	if g.config.Key == nil {
		return true
	}
	return g.out.Sleep(a.duration(ofKey - 1))
}

// afterFlush waits for the reader to take a unit that must be alone in the
// pipe. The limit counts from the end of the flush, so it then spaces the reads.
// The last unit needs no spacing, and its reader may be waiting for our exit.
func (g *unreadGate) afterFlush() {
	if g.all.units == 1 && g.units > 0 && g.shaper.Stats().Queued.Units > 0 {
		g.awaitRoom(plainClass)
	}
}
