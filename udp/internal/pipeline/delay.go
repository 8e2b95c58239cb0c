package pipeline

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/shaper/driver/bytepool"
	"github.com/throttle/throttle/shaper/driver/sleep"
	"github.com/throttle/throttle/udp/internal/link"
)

const (
	// maxCatchUp is how much of a late wake-up is made good. After a longer stall
	// the rest of the schedule moves, or all that is in flight would leave at once.
	maxCatchUp = 10 * time.Millisecond

	// minSleep lets datagrams that are due close together leave in one batch.
	minSleep = 50 * time.Microsecond

	// maxBatch keeps the lock from being held for long.
	maxBatch = 1024
)

// A delayLine runs a link on the real clock. Its goroutine sends each unit when
// it is due.
type delayLine struct {
	pipeline *Pipeline
	start    time.Time // the zero of the link's clock
	sleeper  sleep.Sleeper
	running  sync.WaitGroup
	dropped  []droppedUnit // belongs to put
	held     atomic.Bool

	// sending is held while units are delivered, so that those which the link lets
	// pass at once follow the last ones that it held.
	sending sync.Mutex

	mu      sync.Mutex
	link    *link.Link[*Unit] // by pointer, as its arrays never shrink
	lag     time.Duration     // of the link's clock behind the real one
	batch   []Unit            // taken from the link, and not yet reported
	stopped bool
}

type droppedUnit struct {
	Unit
	why shaper.Reason
}

func startDelayLine(p *Pipeline) *delayLine {
	l := &delayLine{pipeline: p, start: time.Now(), sleeper: sleep.New(), link: link.New[*Unit](p.config.Rules.Link, p.config.IsReply)}
	l.running.Go(l.run)
	return l
}

// now reads the link's clock, which stands still during a stall.
func (l *delayLine) now() time.Duration {
	now := time.Since(l.start) - l.lag
	if due, ok := l.link.Next(); ok && now-due > maxCatchUp {
		l.lag += now - due - maxCatchUp
		return due + maxCatchUp
	}
	return now
}

// put takes over units that have passed the limits.
func (l *delayLine) put(units []Unit) {
	l.mu.Lock()
	if !l.link.IsTransparent() {
		units = l.carry(units)
	}
	l.mu.Unlock()

	for _, u := range l.dropped {
		l.pipeline.lose(u.Unit, u.why)
	}
	clear(l.dropped)
	l.dropped = l.dropped[:0]
	if len(units) > 0 {
		l.sending.Lock()
		defer l.sending.Unlock()
		l.pipeline.deliver(units)
	}
}

// carry puts units on the link, and returns those that leave at once.
func (l *delayLine) carry(units []Unit) []Unit {
	now, leaving := l.now(), units[:0]
	before, wasBusy := l.link.Next()
	l.link.Allowance = l.pipeline.linkAllowance()
	for _, u := range units {
		memory := bytepool.Size(len(u.Payload)) + int64(unsafe.Sizeof(u))
		if held, why := l.link.Carry(now, link.FlowOf(u.From, u.To), memory, func() *Unit { return new(u.keep()) }); why != "" {
			l.dropped = append(l.dropped, droppedUnit{u, why})
		} else if !held {
			leaving = append(leaving, u)
		}
	}
	l.pipeline.memory.inFlight.Store(l.link.Memory())
	if due, isBusy := l.link.Next(); isBusy && (!wasBusy || due < before) {
		l.sleeper.Wake()
	}
	return leaving
}

func (l *delayLine) run() {
	const untilWoken = 1000 * time.Hour
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.stopped {
		now, wait := l.now(), untilWoken
		if due, ok := l.link.Next(); ok && !l.held.Load() {
			if due <= now {
				l.sendDue(now)
				continue
			}
			wait = max(due-now, minSleep)
		}
		l.mu.Unlock()
		l.sleeper.Sleep(context.Background(), wait)
		l.mu.Lock()
	}
}

// sendDue is called with the lock, and gives it up for the hooks.
func (l *delayLine) sendDue(now time.Duration) {
	for len(l.batch) < maxBatch {
		if due, ok := l.link.Next(); !ok || due > now {
			break
		}
		l.batch = append(l.batch, *l.link.Take())
	}
	l.pipeline.memory.inFlight.Store(l.link.Memory())
	l.sending.Lock()
	l.mu.Unlock()
	l.pipeline.deliver(l.batch)
	l.sending.Unlock()
	l.mu.Lock()
	clear(l.batch)
	l.batch = l.batch[:0]
}

// hold stalls the link, or lets it go on. What is in flight keeps its spacing.
func (l *delayLine) hold(held bool) {
	l.held.Store(held)
	l.sleeper.Wake()
}

// charges returns those of the units in flight.
func (l *delayLine) charges() (charges []driver.Charge) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.link.Each(func(u *Unit) {
		if u.charged {
			charges = append(charges, l.pipeline.chargeOf(u))
		}
	})
	return charges
}

// isDueWithin reports whether a unit leaves within d.
func (l *delayLine) isDueWithin(d time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	due, ok := l.link.Next()
	return len(l.batch) > 0 || ok && due-l.now() <= d
}

// close ends the goroutine and drops what is left. No put may be under way.
func (l *delayLine) close() {
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.sleeper.Wake()
	l.running.Wait()
	for u, ok := l.takeLeftover(); ok; u, ok = l.takeLeftover() {
		l.pipeline.lose(u, shaper.ReasonClosed)
	}
}

func (l *delayLine) takeLeftover() (u Unit, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.link.Len() == 0 {
		return u, false
	}
	return *l.link.Take(), true
}
