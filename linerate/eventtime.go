package linerate

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/timeline"
)

// eventTime is the stage that judges units in the order of their own times, and
// prints them in the order of the input.
type eventTime struct {
	sequencer
	out *writer

	emitted []serial // by the sorter, and not yet judged
	times   []int64
	batch   [batchSize]span
	touched byte // keeps the compiler from removing the loads that warm the cache

	// With a queue, a stop or a new limit makes decisions on another goroutine.
	queues    bool
	mu        sync.Mutex
	decisions []decision

	reasons        []shaper.Reason // each one seen so far; the first, "", is to pass
	lastReason     shaper.Reason   // of the unit that was printed last
	droppedUntimed bool
}

type decision struct {
	unit serial
	why  shaper.Reason // empty to pass
}

func newEventTime(p *Pipe, hooks *shaper.Hooks[span]) *eventTime {
	e := &eventTime{out: p.writer, queues: p.config.queues(), reasons: []shaper.Reason{""}}
	e.init(p, e.emit, e.carriesOn)
	e.key = p.config.Key
	e.sorter.OnUnsorted = p.config.OnUnsortedTime
	e.sorter.SharedClock = len(p.config.Shaping.Total) > 0 || p.config.Shaping.Waits()
	hooks.Flush = nil
	hooks.Forward = func(s span) { e.note(serial(s.tag), "") }
	hooks.Drop = func(s span, why shaper.Reason) { e.note(serial(s.tag), why) }
	return e
}

// Scan reads src as a Pipe with event time would, and shows visit each unit
// that it would judge, in that order and with that time. It applies no limit.
func Scan(ctx context.Context, src io.Reader, config Config, visit func(at time.Time, unit []byte)) error {
	if config.Time == nil {
		return errors.New("a scan needs the units' times")
	}
	config.Drop, config.visit = true, visit
	p, err := New(io.Discard, config)
	if err != nil {
		return err
	}
	return p.Run(ctx, src)
}

// emit takes the next unit in time order.
func (e *eventTime) emit(at time.Time, n serial) {
	if at.IsZero() || e.config.visit != nil {
		var s span
		if e.load(&s, n); !at.IsZero() {
			e.config.visit(at, s.data)
		}
		e.engine.Bypass(s)
		return
	}
	e.emitted = append(e.emitted, n)
	e.times = append(e.times, at.UnixNano())
	if len(e.emitted) == batchSize {
		e.judge()
	}
}

func (e *eventTime) judge() {
	// These units have left the processor's cache by now. Loading them in loops of
	// their own lets the cache misses overlap, which saves a fifth of --time with a key.
	batch := e.batch[:len(e.emitted)]
	for i, n := range e.emitted {
		e.load(&batch[i], n)
		e.held.at(n).at = e.times[i]
	}
	if e.key != nil || e.config.Pass != nil {
		for i := range batch {
			data := batch[i].data
			e.touched += data[0] + data[len(data)-1] // a selector starts by trimming both ends
		}
	}
	e.engine.HandleBatchAt(e.times, batch)
	e.applyDecisions()
	// Where only newcomers are dropped, a unit in the queue is sure to pass.
	if c := &e.config.Shaping; e.queues && c.Policy == shaper.Newest && c.MaxDelay == 0 {
		for _, n := range e.emitted {
			e.held.at(n).ready = true
		}
	}
	e.emitted, e.times = e.emitted[:0], e.times[:0]
}

func (e *eventTime) note(n serial, why shaper.Reason) {
	if !e.queues {
		e.decide(n, why)
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.decisions = append(e.decisions, decision{n, why})
}

func (e *eventTime) applyDecisions() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, d := range e.decisions {
		e.decide(d.unit, d.why)
	}
	e.decisions = e.decisions[:0]
}

func (e *eventTime) decide(n serial, why shaper.Reason) {
	if !e.held.has(n) {
		return
	}
	u := e.held.at(n)
	if u.ready = true; why == "" || !u.sorted {
		return
	}
	i := slices.Index(e.reasons, why)
	if i < 0 {
		i, e.reasons = len(e.reasons), append(e.reasons, why)
	}
	u.reason = uint8(i)
	e.droppedUntimed = e.droppedUntimed || !u.timed
}

// carriesOn lets times be scarce as long as no unit is dropped for the lack of
// one. It lets lines be late in a live stream, which the user cannot sort first.
func (e *eventTime) carriesOn(err error, why event) bool {
	if errors.Is(err, timeline.ErrUntimed) && e.config.visit == nil {
		e.sorter.Idle()
		e.judge()
		return !e.droppedUntimed
	}
	mayBeLive := e.pace.wasLive || why != ending && !e.pace.hasOutrun(e.sorter.Latest())
	return isLateness(err) && mayBeLive && !e.in.IsFile()
}

func isLateness(err error) bool {
	return errors.Is(err, timeline.ErrDisorder) || errors.Is(err, timeline.ErrUnsorted)
}

// drain plays the queue out. If it is paused, the units simply stay held.
func (e *eventTime) drain() bool { return e.engine.Drain(context.Background()) == nil }

// catchUp judges the units that need not be held after an event, and prints them.
func (e *eventTime) catchUp(why event) error {
	err := e.letGo(why)
	e.judge()
	switch {
	case why == ending || err != nil:
		if !e.drain() {
			_ = e.engine.Close() // never fails
		}
	case why == silence && e.queues:
		_ = e.engine.Advance(e.engine.Now().Add(quiet)) // a queue runs on as the silence lasts; never fails
	}
	e.print()
	for e.held.overflows() && (e.releaseSome() || e.drain()) {
		e.print()
	}
	return err
}

// releaseSome judges the earliest units ahead of their turn, if there are any.
func (e *eventTime) releaseSome() (released bool) {
	for i := 0; i < batchSize && e.sorter.Release(); i++ {
		released = true
	}
	e.judge()
	return released
}

// print writes or drops the units that are decided, in the order of the input.
func (e *eventTime) print() {
	var s span
	for e.applyDecisions(); e.held.firstIsReady(); e.retire() {
		u := e.held.at(e.held.first)
		e.load(&s, e.held.first)
		if u.sorted {
			e.lastReason = e.reasons[u.reason]
		} else {
			// It goes the way of the unit before it, but no limit drops one that is uncounted.
			if u.role == uncounted && e.lastReason != shaper.ReasonClosed {
				e.lastReason = ""
			}
			e.engine.follow(s, e.lastReason)
		}
		e.out.summary.advance(u.at)
		if e.lastReason == "" {
			e.out.forward(s)
		} else {
			e.out.drop(s, e.lastReason)
		}
	}
	e.out.flush()
}
