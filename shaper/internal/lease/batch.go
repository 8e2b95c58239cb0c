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
	main   *task // there always is one, as keys depend on it
	keys   []*task

	clock        storeClock
	outdated     bool // the clock and the main ledger are too old to go by
	afterFailure bool // the store was away, and may have lost writes
	probe        bool // write the main ledger anyway: a store that only reads is still away
	skipsMain    bool // the main ledger was seen just now
	readOnly     bool

	busyFor   time.Duration // how long the keys that were written matter
	refusal   error         // to be returned when the writes are done
	roundTrip time.Duration // the quickest
	buffers
}

// buffers hold one round's requests, and pass from batch to batch.
type buffers struct {
	sent     []*task
	requests []store.Request
	text     []byte // of the requests' states
}

func (b *batch) run(ctx context.Context) error {
	err := b.exchange(ctx)
	if err != nil && !errors.Is(err, store.ErrUnusable) && !b.afterFailure && ctx.Err() == nil {
		// A broken connection, or our own SIGSTOP, is no outage. The first try
		// may have gone through, and a lease must not be handed back twice.
		b.afterFailure = true
		b.outdated = true
		b.main.returned = nil
		for _, t := range b.keys {
			t.returned = nil
		}
		err = b.exchange(ctx)
	}
	if err = cmp.Or(err, b.refusal); err != nil {
		return err
	}
	return b.coverKeys(ctx)
}

// coverKeys has the main ledger outlast the keys that were written.
func (b *batch) coverKeys(ctx context.Context) error {
	main := b.main
	if b.readOnly || b.busyFor <= 0 || main.result.coversKeys(b.busyFor, b.clock.now()+main.result.skew) {
		return nil
	}
	busyFor, firstRules := b.busyFor, b.keys[0].result.rules
	cover := newTask(main.set, &main.result)
	cover.edit = func(l *ledger, now instant) error {
		l.coverKeys(busyFor, firstRules, now)
		return nil
	}
	next := batch{config: b.config, main: cover, clock: b.clock, roundTrip: b.roundTrip}
	if err := next.run(ctx); err != nil {
		return err
	}
	main.result = cover.result
	main.lost = main.lost || cover.lost
	return nil
}

func (b *batch) exchange(ctx context.Context) error {
	for round := 0; ; round++ {
		b.sent = b.sent[:0]
		b.requests = b.requests[:0]
		b.text = b.text[:0]
		if b.outdated {
			b.readAll()
		} else if err := b.decide(); err != nil {
			return err
		}
		if len(b.requests) == 0 {
			return nil
		}
		if err := b.send(ctx); err != nil {
			return err
		}
		// After a pause the ledgers are stale again, so pause only before every
		// second try. It lets a crowd thin out.
		if round >= 2 && round%2 == 0 && slices.ContainsFunc(b.sent, func(t *task) bool { return !t.done }) {
			const mostDoublings = 6
			time.Sleep(rand.N(b.roundTrip<<min(round/2, mostDoublings) + 1))
		}
	}
}

func (b *batch) readAll() {
	if !b.main.done {
		b.read(b.main)
	}
	for _, t := range b.keys {
		if !t.done {
			b.read(t)
		}
	}
}

func (b *batch) read(t *task) {
	b.sent = append(b.sent, t)
	b.requests = append(b.requests, store.Request{Name: t.set.name, Revision: t.base.revision})
}

// decide runs the tasks that are not done, and lists what the store must be asked.
func (b *batch) decide() error {
	reading := b.clock.now()
	main := b.main
	if !main.done {
		main.begin(reading)
		if err := main.runMain(b.config); err != nil {
			return b.refuse(main, err)
		}
		main.result.dirty = main.result.dirty || b.probe
		if err := b.submit(main); err != nil {
			return err
		}
	}
	mainNow := max(main.now, reading+main.result.skew)
	for _, t := range b.keys {
		if t.done {
			continue
		}
		t.begin(reading)
		if err := t.runKey(b.config, &main.result.ledger, mainNow); err != nil {
			return b.refuse(t, err)
		}
		if t.result.dirty {
			b.busyFor = max(b.busyFor, t.result.mattersUntil()-t.now)
		}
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
	case l.dirty && !b.readOnly && (t.confirmed || !t.readsFirst):
		start := len(b.text)
		text, err := l.encode(b.text)
		if err != nil {
			return store.Unusable(fmt.Errorf("%v: %w", b.config.Store, err))
		}
		b.text = text
		b.sent = append(b.sent, t)
		b.requests = append(b.requests, store.Request{Name: t.set.name, Revision: t.base.revision, State: text[start:], Keep: l.keep(t.now)})
	case t.confirmed:
		l.written = t.base.written
		l.created = t.base.created
		t.done = true
	default:
		b.read(t)
	}
	return nil
}

// refuse ends the batch with err, once the store has confirmed the cause.
func (b *batch) refuse(t *task, err error) error {
	if !t.confirmed {
		b.read(t)
		return nil
	}
	// A step of the clock is written all the same, or the refusal would never end.
	if t.result.skew > t.base.skew && !b.readOnly {
		b.refusal = err
		t.begin(b.clock.now())
		return b.submit(t)
	}
	return err
}

func (b *batch) send(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	start := time.Now()
	replies, reading, err := b.config.Store.Swap(ctx, b.requests)
	if err != nil {
		return err
	}
	b.clock = storeClock{algorithm.InstantOf(reading), time.Now()}
	b.outdated = false
	if took := b.clock.arrived.Sub(start); b.roundTrip == 0 || took < b.roundTrip {
		b.roundTrip = took
	}
	for i, t := range b.sent {
		if replies[i].Written {
			t.result.revision = replies[i].Revision
			t.result.dirty = false
			t.done = true
		} else if err := t.receive(replies[i], b.afterFailure); err != nil {
			return store.Unusable(fmt.Errorf("%v: %w", b.config.Store, err))
		}
	}
	return nil
}
