package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
	"github.com/throttle/throttle/shaper/store"
)

// storeTimeout is how long a store has for one round trip.
const storeTimeout = time.Second

// A storeClock is the store's clock, as last read. Counting from the arrival
// of the reply keeps it behind the real one, never ahead.
type storeClock struct {
	reading instant
	arrived time.Time
}

func (c storeClock) now() instant { return c.reading + time.Since(c.arrived) }

// A batch is tasks that go to the store together. It runs without the owner's
// lock, so a store that hangs holds up nothing else.
//
// Each task is first run on the ledger that its set saw last. If no other
// process has written since, one round trip is all that it takes.
type batch struct {
	config *Config
	main   *task // there is one by the time it runs, as keys depend on it
	keys   []*task
	done   chan struct{} // closed when the results are in

	patience time.Duration // onLate is called if a round trip takes longer
	onLate   func(trip context.Context)

	clock        storeClock
	outdated     bool // the clock and the main ledger are too old to go by
	afterFailure bool // the store may have lost writes
	probes       bool // write every ledger: a store that only reads is still away
	peeks        bool // do not write the main ledger to join it

	busyFor   time.Duration // how long the keys that were written matter
	refusal   error         // to be returned when the writes are done
	roundTrip time.Duration // the quickest
	buffers
}

// buffers hold one round trip's requests, and pass from batch to batch.
type buffers struct {
	sent     []*task
	requests []store.Request
	text     []byte // of the requests' states
}

// unfinished yields the tasks that are not done, the main one first.
func (b *batch) unfinished(yield func(*task) bool) {
	if !b.main.done && !yield(b.main) {
		return
	}
	for _, t := range b.keys {
		if !t.done && !yield(t) {
			return
		}
	}
}

func (b *batch) run() error {
	err := b.exchange()
	if err != nil && !errors.Is(err, store.ErrUnusable) && !b.afterFailure {
		// A broken connection, or our own SIGSTOP, is no outage.
		b.afterFailure, b.outdated = true, true
		for t := range b.unfinished {
			t.doubt()
		}
		err = b.exchange()
	}
	if err = cmp.Or(err, b.refusal); err != nil {
		return err
	}
	return b.outlastKeys()
}

// outlastKeys has the main ledger kept as long as the keys that were written.
func (b *batch) outlastKeys() error {
	main := &b.main.result
	if b.busyFor <= 0 || main.outlastsKeys(b.busyFor, b.clock.now()+main.skew) {
		return nil
	}
	t := &task{set: b.main.set, known: main, base: main, edit: func(l *ledger, now instant) error {
		l.outlastKeys(b.busyFor, b.keys[0].result.rules, now)
		return nil
	}}
	next := batch{config: b.config, main: t, clock: b.clock, patience: b.patience, onLate: b.onLate}
	err := next.run()
	*main = t.result
	b.main.lost = b.main.lost || t.lost
	return err
}

func (b *batch) exchange() error {
	for try := 0; ; try++ {
		b.buffers = buffers{b.sent[:0], b.requests[:0], b.text[:0]}
		if err := b.decide(); err != nil || len(b.requests) == 0 {
			return err
		}
		if err := b.send(); err != nil {
			return err
		}
		// After a pause the ledgers are stale again, so pause only before every
		// second try. It lets a crowd thin out: 200 processes make a fifth of the round trips.
		if try >= 2 && try%2 == 0 && slices.ContainsFunc(b.sent, func(t *task) bool { return !t.done }) {
			const mostDoublings = 6
			time.Sleep(rand.N(b.roundTrip<<min(try/2, mostDoublings) + 1))
		}
	}
}

// decide runs the tasks that are not done, and lists what the store must be asked.
func (b *batch) decide() (err error) {
	reading, main := b.clock.now(), b.main
	for t := range b.unfinished {
		if b.outdated {
			b.read(t)
			continue
		}
		t.begin(reading)
		if t == main {
			err = t.runMain(b.config)
		} else {
			err = t.runKey(b.config, &main.result.ledger, max(main.now, reading+main.result.skew))
		}
		if err != nil {
			return b.refuse(t, err)
		}
		t.result.dirty = t.result.dirty || b.probes
		if err := b.submit(t); err != nil {
			return err
		}
	}
	return nil
}

// submit has the result written if it differs from the store's. Otherwise it has
// the store confirm the revision that the result rests on.
func (b *batch) submit(t *task) error {
	l := &t.result.ledger
	switch {
	case l.dirty && !t.peeks:
		start := len(b.text)
		if b.text = l.appendJSON(b.text); len(b.text)-start > store.MaxState {
			return b.unusable(errors.New("the state is too large: use fewer slots"))
		}
		if t != b.main {
			b.busyFor = max(b.busyFor, l.mattersUntil()-t.now)
		}
		b.sent = append(b.sent, t)
		b.requests = append(b.requests, store.Request{
			Name: t.set.name, Revision: t.base.revision, State: b.text[start:], Keep: l.keep(t.now),
			MustExist: t.base.revision != 0 && t.base.keptUntil() > t.now,
		})
	case t.confirmed:
		l.written, l.created = t.base.written, t.base.created
		t.done = true
	default:
		b.read(t)
	}
	return nil
}

func (b *batch) read(t *task) {
	b.sent = append(b.sent, t)
	b.requests = append(b.requests, store.Request{Name: t.set.name, Revision: t.base.revision})
}

// refuse ends the batch with err, once the store has confirmed the cause.
func (b *batch) refuse(t *task, err error) error {
	switch {
	case !t.confirmed:
		b.read(t)
		return nil
	case t.result.skew > t.base.skew && !t.peeks:
		// A step of the clock is written all the same, or the refusal would never end.
		b.refusal = err
		t.begin(b.clock.now())
		return b.submit(t)
	}
	return err
}

func (b *batch) send() error {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	start := time.Now()
	defer time.AfterFunc(b.patience, func() {
		// If this process was stopped, the reply may be there, but not yet read.
		time.Sleep(min(time.Since(start)-b.patience, b.patience))
		b.onLate(ctx)
	}).Stop()
	replies, reading, err := b.config.Store.Swap(ctx, b.requests)
	if err != nil {
		return err
	}
	b.clock = storeClock{algorithm.InstantOf(reading), time.Now()}
	b.outdated = false
	took := b.clock.arrived.Sub(start)
	b.roundTrip = min(took, cmp.Or(b.roundTrip, took))
	for i, t := range b.sent {
		if err := t.receive(replies[i], b.afterFailure); err != nil {
			return b.unusable(err)
		}
	}
	return nil
}

func (b *batch) unusable(err error) error {
	return store.Unusable(fmt.Errorf("%v: %w", b.config.Store, err))
}

// concernsIdleKeys reports whether the store may have lost keys, or has new limits for them.
func (b *batch) concernsIdleKeys() bool {
	before, after := b.main.known, &b.main.result
	newLimits := before.keys != nil && after.keys != nil && !before.keys.rules.equal(after.keys.rules)
	return newLimits || b.probes || b.main.lost || before.restored != after.restored
}

// adopted returns the limits that b has found another process to have chosen for us.
func (b *batch) adopted() (lists []limit.List) {
	main := b.main
	if main.proposal != nil && main.adopts() {
		lists = append(lists, main.result.rules.Limits)
	}
	if before, after := main.known.keys, main.result.keys; b.config.KeyLimits != nil && after != nil {
		differs := before == nil || !before.rules.equal(after.rules)
		if main.keysOverruled || differs && main.joinsKeys == nil && main.edit == nil {
			lists = append(lists, after.rules.Limits)
		}
	}
	for _, t := range b.keys {
		if t.set.only && t.adopts() {
			lists = append(lists, t.result.rules.Limits)
		}
	}
	return lists
}
