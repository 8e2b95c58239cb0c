package lease

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/store"
)

// A record is a ledger as the store has it at one revision.
type record struct {
	ledger
	revision uint64
}

// A stall is output that left long after it was charged; see [Set.Redate].
type stall struct {
	cost        cost
	since, left instant
}

// A task is the work on one ledger. It is run again whenever another process
// turns out to have written first. Every task hands back its set's lease and
// withdraws its claim.
type task struct {
	set *Set // only its constant fields may be read

	known      *record   // what the set has seen last
	joins      *Proposal // if the set has yet to join
	joinKeys   *Proposal // likewise for the limits of keys, in the main task
	charges    bool      // the process goes by these limits
	returned   *lease
	claim      claim
	leaves     int64 // a ticket to give up
	stall      stall
	request    request // if asks
	asks       bool
	readsFirst bool // it reads the ledger before it tries to write
	edit       func(l *ledger, now instant) error
	imposes    bool // the edit takes the place of joining
	byUser     bool // this process's user asked for the edit

	base      *record // what the store is thought to hold
	confirmed bool    // the store has just said so
	lost      bool    // the store had lost what the set knew
	changed   bool    // another process had written since
	done      bool

	err    error // of the batch
	result record
	now    instant // of the result
	answer answer
	// The store's limits were set on purpose, and differ from those proposed.
	overruled, keysOverruled bool
}

// adopts reports whether the result has limits that another process chose for us.
func (t *task) adopts() bool {
	if t.joins != nil {
		return t.overruled
	}
	return !t.byUser && !t.known.open && !sameLimits(t.known.rules, t.result.rules)
}

func newTask(s *Set, known *record) *task { return &task{set: s, known: known, base: known} }

// receive takes in a reply that was not the task's own write.
func (t *task) receive(reply store.Reply, afterFailure bool) error {
	t.confirmed = true
	if reply.Revision == t.base.revision {
		return nil
	}
	t.base = &record{t.known.ledger, reply.Revision}
	if reply.Revision == 0 {
		// It has expired or been lost. Either way, what we know still holds.
		t.lost = true
		return nil
	}
	t.changed = true
	loaded, err := decode(reply.State, t.set.likelyRules(t.known))
	if err != nil {
		return fmt.Errorf("the state is damaged (%w); remove it to start afresh", err)
	}
	// A replica that has taken over may have missed the last writes.
	if t.lost = afterFailure && loaded.written < t.known.written; !t.lost {
		t.base.ledger = loaded
	}
	return nil
}

// begin starts the result afresh from the base, with what the store has lost put back.
func (t *task) begin(reading instant) {
	t.result = record{t.base.clone(), t.base.revision}
	t.answer = answer{}
	l, known := &t.result.ledger, &t.known.ledger
	replaced := l.replaces(known)
	t.now = l.timeAt(reading)
	if replaced {
		l.absorb(known, t.now)
		t.lost = true
	}
	if t.lost && l.mattersUntil() > t.now {
		l.dirty = true
	}
}

// runMain works on the main ledger.
func (t *task) runMain(config *Config) error {
	l := &t.result.ledger
	l.restoreLimits(&t.known.ledger, t.now)
	if t.known.keys != nil {
		l.ensureKeys(t.now).restoreLimits(t.known.keys, t.now)
	}
	if config.StartEmpty && (t.joins != nil || t.joinKeys != nil) {
		l.keepLong(t.now)
	}
	var err error
	if t.joins != nil {
		if t.overruled, err = l.join(t.joins, config.StartEmpty, t.now); err != nil {
			return locate(err, config.Store, "", false)
		}
	}
	if t.joinKeys != nil {
		if t.keysOverruled, err = l.ensureKeys(t.now).join(t.joinKeys, false, t.now); err != nil {
			return locate(err, config.Store, "", true)
		}
	}
	if err := t.transact(config, 0); err != nil {
		return err
	}
	if l.keys != nil && l.keys.dirty {
		l.keys.dirty = false
		l.dirty = true
	}
	return nil
}

// runKey works on a key's ledger. main is the main ledger, as of mainNow.
func (t *task) runKey(config *Config, main *ledger, mainNow instant) error {
	l := &t.result.ledger
	keys := cmp.Or(main.keys, &noKeys)
	l.applyRefill(keys)
	switch own := t.set.proposal; {
	case t.set.alone:
		if err := t.joinAlone(config, main, mainNow); err != nil {
			return locate(err, config.Store, t.set.key, false)
		}
	case own != nil:
		l.follow(own, keys, config.StartEmpty, t.now)
	default:
		l.follow(exactly(keys.rules), keys, config.StartEmpty, t.now)
	}
	return t.transact(config, main.held-mainNow)
}

var noKeys = emptyLedger()

// joinAlone joins a key's ledger for a process that uses no other. As with the
// main ledger, other limits that are in use are a conflict.
func (t *task) joinAlone(config *Config, main *ledger, mainNow instant) (err error) {
	l, p := &t.result.ledger, t.joins
	keys := cmp.Or(main.keys, &noKeys)
	switch {
	case t.byUser && p == nil:
		return nil
	case p == nil && !l.rules.empty() && keys.pinnedUntil() <= mainNow:
		l.restoreLimits(&t.known.ledger, t.now)
		return nil
	case keys.pinnedUntil() > mainNow:
		l.follow(exactly(keys.rules), keys, config.StartEmpty, t.now)
		t.overruled = p != nil && !p.matches(l.rules)
		return nil
	case p == nil:
		p = exactly(t.known.rules) // the key was refilled with all others
	case p.rules.empty() && l.rules.empty() && !keys.rules.empty():
		p = exactly(keys.rules)
	case p.rules.empty() && l.rules.empty():
		p = exactly(main.rules)
	}
	if config.StartEmpty {
		l.keepLong(t.now)
	}
	t.overruled, err = l.join(p, config.StartEmpty, t.now)
	return err
}

// transact hands back, edits and lends, as the task asks. heldFor is how long the whole store is on hold.
func (t *task) transact(config *Config, heldFor time.Duration) error {
	l := &t.result.ledger
	l.takeBack(t.returned)
	l.withdraw(t.claim)
	l.leave(t.leaves)
	if t.stall.cost != (cost{}) {
		l.set.Redate(t.stall.cost, t.stall.since, min(t.stall.left, t.now))
		l.dirty = true
	}
	if t.edit != nil {
		if err := t.edit(l, t.now); err != nil {
			return locate(err, config.Store, t.set.key, false)
		}
	}
	// Limits that have been accepted once need not be again.
	if isNew := l.rules != t.known.rules || t.joins != nil; config.Accept != nil && isNew && t.charges {
		if err := config.Accept(l.rules.Limits); err != nil {
			return store.Unusable(fmt.Errorf("%v holds the limit %v: %w", config.Store, l.rules.Limits, err))
		}
	}
	if t.asks {
		t.answer = l.lend(&t.request, l.heldUntil(heldFor, t.now), t.now)
	}
	return nil
}

// heldUntil says when the later of the ledger's own hold and the whole store's ends.
func (l *ledger) heldUntil(storeHeldFor time.Duration, now instant) instant {
	if storeHeldFor <= 0 {
		return l.held
	}
	return max(l.held, arith.Add(now, storeHeldFor))
}

// locate says where an error of [ledger.join] happened.
func locate(err error, s store.Store, key string, everyKey bool) error {
	if conflict, ok := errors.AsType[*ConflictError](err); ok {
		conflict.Store = s.String()
		conflict.Key = key
		conflict.EveryKey = everyKey
		return conflict
	}
	return store.Unusable(fmt.Errorf("%v %w", s, err))
}
