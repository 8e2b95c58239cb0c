// Package unread keeps a limit at the reader of a pipe. A pipe holds thousands
// of lines, and a reader that stalls would otherwise find them all waiting, and
// act on them at once.
//
// The rule is that no unit is judged while one has been unread for [Time], and
// that a unit which is read later than that counts from when it was read.
package unread

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/shaper/driver/sleep"
)

const (
	// Time is how far behind a reader may be: enough to ride out its
	// scheduling, and only 5% of a second.
	Time = 50 * time.Millisecond
	// NoReadTime is the wait for [Config.OnNoRead]. Most programs start sooner.
	NoReadTime = 5 * time.Second
)

// Limits is what a [Gate] needs of a [driver.Driver].
type Limits interface {
	PassUpTo(units int64)
	Redate(charges []driver.Charge)
}

// Config describes a [Gate]. Its functions are called one at a time, from any
// goroutine, and must not call the Gate.
type Config struct {
	Limits Limits
	// Taken is the position in the output that the reader has reached, in the
	// terms of [Gate.Add]: bytes or units.
	Taken func() int64
	// Calm, if set, is [Backlog.Calm]. While another program writes, a read shows
	// only to a look that comes before its next write, so looks stay frequent.
	Calm func() time.Duration
	// Most, if above zero, holds units back while so many are unread, however
	// long that has been.
	Most int64
	// Applies, if set, reports whether the limits in force are to be kept at
	// the reader. It is asked only while the reader is late.
	Applies func() bool
	// OnNoRead, if set, is called at each look while units are held for a
	// reader that has taken nothing in [NoReadTime].
	OnNoRead func()
}

// A Gate holds a Driver's units back while the reader of its output is behind.
type Gate struct {
	config Config
	epoch  time.Time
	added  unitList // not yet committed; it belongs to the caller of Add

	mu       sync.Mutex
	unread   unitList
	written  int64 // units that have been committed
	taken    int64 // those of them that are read, or no longer watched
	passUpTo int64
	late     bool // at the last look, a unit had been unread for Time
	hasRead  bool
	polling  bool
	stopped  bool
	timer    *time.Timer
	sleeper  sleep.Sleeper // of the goroutine that polls
}

// unitList is units in the order of the output, each with its charge.
type unitList struct {
	marks   []mark
	charges []driver.Charge
}

// A mark says where a unit ends in the output, and when it was written.
type mark struct {
	end int64
	at  time.Duration // since Gate.epoch
}

// NewGate returns a Gate for a Driver that has charged nothing yet. Call Stop when the output ends.
func NewGate(config Config) *Gate {
	g := &Gate{config: config, epoch: time.Now(), passUpTo: math.MaxInt64, sleeper: sleep.New()}
	g.timer = time.AfterFunc(Time, g.poll)
	g.timer.Stop()
	g.setRoom()
	return g
}

// Add notes a charge of [driver.Options.Charged], and the position in the output
// at which its units will end. Calls of Add and Commit must not overlap.
func (g *Gate) Add(end int64, charge driver.Charge) {
	g.added.marks = append(g.added.marks, mark{end: end})
	g.added.charges = append(g.added.charges, charge)
}

// Commit starts the time of the units that were added. Call it just before their write.
func (g *Gate) Commit() {
	if len(g.added.marks) == 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Since(g.epoch)
	for i, m := range g.added.marks {
		g.unread.marks = append(g.unread.marks, mark{m.end, now})
		g.written += g.added.charges[i].Cost.Units
	}
	g.unread.charges = append(g.unread.charges, g.added.charges...)
	g.added = unitList{g.added.marks[:0], g.added.charges[:0]}
	if !g.stopped {
		g.look()
		g.schedule()
	}
}

// Redate makes what a late reader has yet to take count from now. A front end
// whose units cannot wait calls it before it judges, in place of holding them
// back: they then get what the limits have left, and no more.
func (g *Gate) Redate() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.late && !g.stopped {
		g.config.Limits.Redate(g.unread.charges)
	}
}

// Stop ends the watch: none of the Config's functions is called once it has
// returned. Units that are held back stay so.
func (g *Gate) Stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopped = true
	g.timer.Stop()
	g.sleeper.Wake()
}

// look applies the rule to what the reader has taken by now.
func (g *Gate) look() {
	position, read := g.config.Taken(), 0
	for read < len(g.unread.marks) && g.unread.marks[read].end <= position {
		read++
	}
	if read > 0 && g.late {
		// Redate moves the latest charges, so it gets those still unread as
		// well. They move again when their turn comes.
		g.config.Limits.Redate(g.unread.charges)
	}
	g.hasRead = g.hasRead || position > 0
	g.forget(read)

	g.late = len(g.unread.marks) > 0 && g.age() >= Time
	if g.late && g.config.Most == 0 && g.config.Applies != nil && !g.config.Applies() {
		g.forget(len(g.unread.marks))
		g.late = false
	}
	g.setRoom()
	if g.holds() && !g.hasRead && g.config.OnNoRead != nil && g.age() >= NoReadTime {
		g.config.OnNoRead()
	}
}

// forget drops the first n unread units.
func (g *Gate) forget(n int) {
	if n == 0 {
		return
	}
	u := &g.unread
	for _, c := range u.charges[:n] {
		g.taken += c.Cost.Units
	}
	u.marks = u.marks[:copy(u.marks, u.marks[n:])]
	u.charges = u.charges[:copy(u.charges, u.charges[n:])]
}

// age is how long the first unread unit has waited. There must be one.
func (g *Gate) age() time.Duration { return time.Since(g.epoch) - g.unread.marks[0].at }

func (g *Gate) holds() bool { return g.passUpTo <= g.written }

// setRoom tells the limits how many units may pass.
func (g *Gate) setRoom() {
	n := int64(math.MaxInt64)
	switch {
	case g.config.Most > 0:
		n = g.taken + min(g.config.Most, n-g.taken)
	case g.late:
		n = 0
	}
	if n != g.passUpTo {
		g.passUpTo = n
		g.config.Limits.PassUpTo(n)
	}
}

// waits reports whether the next read matters as soon as it happens.
func (g *Gate) waits() bool { return g.late || g.holds() }

// schedule sets the time of the next look. While units keep coming and the
// reader keeps up, that time never comes.
func (g *Gate) schedule() {
	switch {
	case g.polling || len(g.unread.marks) == 0:
	case g.waits():
		g.timer.Reset(0)
	default:
		g.timer.Reset(Time - g.age())
	}
}

// poll looks at the output until the reader has caught up, as no event tells of a read.
func (g *Gate) poll() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.polling || g.stopped {
		return
	}
	g.polling = true
	for g.look(); g.waits(); g.look() {
		waited := g.age()
		if g.config.Calm != nil {
			waited = min(waited, max(g.config.Calm(), Time))
		}
		g.mu.Unlock()
		g.sleeper.Sleep(context.Background(), pause(waited))
		g.mu.Lock()
		if g.stopped {
			return
		}
	}
	g.polling = false
	g.schedule()
}

// pause is the time to the next look at a unit of some age. A read is seen
// within 2 ms or a 32nd of its delay, so a long stall takes next to no CPU. The
// first looks are quicker, for a reader that keeps up with a small [Config.Most].
func pause(age time.Duration) time.Duration {
	return max(50*time.Microsecond, min(age/2, 2*time.Millisecond), min(age/32, time.Second))
}
