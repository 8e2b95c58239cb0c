package lease

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/throttle/throttle/shaper/store"
)

// A record is a ledger as the store has it at one revision.
type record struct {
	ledger
	revision uint64
}

// A task is the work on one ledger. It is run again whenever another process
// turns out to have written first. Every task hands back its set's lease.
type task struct {
	set   *Set // the batch may read only its constant fields
	batch *batch

	known     *record   // what the set has seen last
	proposal  *Proposal // the set's
	joins     bool      // the process is a newcomer to the ledger
	joinsKeys *Proposal // if it is one to the limits of keys, in the main task

	returned *lease
	doubtful []*lease // those that a write with no reply may have left charged
	claim    claim    // to withdraw
	ticket   int64    // to give up
	stall    stall

	request request // if asks
	asks    bool
	peeks   bool // it writes nothing
	edit    func(l *ledger, now instant) error
	imposes bool // the edit takes the place of joining

	base      *record // what the store is thought to hold
	confirmed bool    // the store has just said so
	lost      bool    // the store had lost what the set knew
	receipt   uint32  // of the latest write, if that lent or took back a lease
	done      bool

	err    error // of the batch
	result record
	now    instant // of the result
	answer answer
	// The store's limits were set on purpose, and differ from those proposed.
	overruled, keysOverruled bool
}

// prepare gives t the latest that its set knows, as its batch leaves.
func (t *task) prepare() {
	s := t.set
	t.known, t.base, t.proposal = s.seen, s.seen, s.proposal
	t.joins = s.isPrimary() && s.proposal != nil && !s.joined && !t.imposes
}

// adopts reports whether the result has limits that another process chose for us.
func (t *task) adopts() bool {
	if t.joins {
		return t.overruled
	}
	return t.edit == nil && !t.known.provisional && !t.known.rules.equal(t.result.rules)
}

// doubt follows a write that may have happened, though no reply has said so.
// The ledger's receipts will tell which leases are still charged.
func (t *task) doubt() {
	for _, l := range []*lease{t.returned, t.answer.lease} {
		if l.hasLeftover() {
			t.doubtful = append(t.doubtful, l)
		}
	}
	t.returned, t.answer = nil, answer{}
}

func (t *task) receive(reply store.Reply, afterFailure bool) error {
	if reply.Written {
		t.result.revision, t.result.dirty, t.done = reply.Revision, false, true
		return nil
	}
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
	loaded, err := decode(reply.State, t.likelyRules())
	if err != nil {
		return fmt.Errorf("the state is damaged (%w); remove it to start afresh", err)
	}
	if loaded.receipts.has(t.receipt) {
		t.doubt() // the store's client lost a reply, and sent the write again
	}
	// A replica that has taken over may have missed the last writes.
	if t.lost = afterFailure && loaded.written < t.known.written; !t.lost {
		t.base.ledger = loaded
	}
	return nil
}

// likelyRules are those that the store will have, unless another process has changed them.
func (t *task) likelyRules() *rules {
	if p := cmp.Or(t.proposal, t.set.client.config.KeyLimits); p != nil && t.known.rules.empty() {
		return p.rules
	}
	return t.known.rules
}

// begin starts the result afresh from the base. It puts back what the store has
// lost, and hands back what the set has not used.
func (t *task) begin(reading instant) {
	t.result = record{t.base.clone(), t.base.revision}
	t.answer = answer{}
	l, known := &t.result.ledger, &t.known.ledger
	replaces := l.replaces(known)
	t.now = l.timeAt(reading)
	if replaces {
		l.source, t.lost = &unknown.ledger, true // it began from nothing
	}
	if replaces || l.lacks(known) {
		l.absorb(known, t.now)
	}
	if t.lost && l.keptUntil() > t.now {
		l.restored, l.source, l.dirty = t.now, known.asSource(), true
	}
	l.forgetSource(t.now)
	l.takeBack(t.returned)
	for _, lent := range t.doubtful {
		if l.receipts.has(lent.receipt) {
			l.takeBack(lent)
		}
	}
	l.withdraw(t.claim)
	l.giveUp(t.ticket)
}

// runMain works on the main ledger.
func (t *task) runMain(config *Config) (err error) {
	l := &t.result.ledger
	l.restoreLimits(&t.known.ledger, t.now)
	if t.known.keys != nil {
		l.ensureKeys(t.now).restoreLimits(t.known.keys, t.now)
	}
	if config.StartEmpty && (t.joins || t.joinsKeys != nil) {
		l.keepLong(t.now)
	}
	if t.joins {
		if t.overruled, err = l.join(t.proposal, asNewcomer, start{config.StartEmpty, t.now}, t.now); err != nil {
			return locate(err, config.Store, "", false)
		}
	}
	if t.joinsKeys != nil {
		if t.keysOverruled, err = l.ensureKeys(t.now).join(t.joinsKeys, asNewcomer, start{at: t.now}, t.now); err != nil {
			return locate(err, config.Store, "", true)
		}
	}
	err = t.transact(config, 0)
	if l.keys != nil && l.keys.dirty {
		l.keys.dirty, l.dirty = false, true
	}
	return err
}

var noKeys = emptyLedger()

// runKey works on a key's ledger. main is the main ledger, as of mainNow.
func (t *task) runKey(config *Config, main *ledger, mainNow instant) (err error) {
	l, keys := &t.result.ledger, cmp.Or(main.keys, &noKeys)
	l.applyRefill(keys)
	// As with local keys, an empty start is counted from the start of them all.
	first := start{config.StartEmpty, min(t.now, max(keys.created, keys.refilled))}
	switch {
	case !t.set.only:
		_, err = l.join(cmp.Or(t.proposal, exactly(keys.rules)), asMember, first, t.now)
	case t.edit != nil && !t.joins:
		// The edit applies to whatever limits the key has.
	case keys.pinnedUntil() > mainNow:
		_, err = l.join(exactly(keys.rules), asMember, first, t.now)
		t.overruled = t.joins && !t.proposal.matches(l.rules)
	case t.joins || l.rules.empty():
		if config.StartEmpty {
			l.keepLong(t.now)
		}
		t.overruled, err = l.join(t.proposalForOnlyKey(main, keys), asNewcomer, start{config.StartEmpty, t.now}, t.now)
	default:
		l.restoreLimits(&t.known.ledger, t.now)
	}
	if err != nil {
		return locate(err, config.Store, t.set.key, false)
	}
	return t.transact(config, main.holdEnds-mainNow)
}

// proposalForOnlyKey finds limits for a key that has none, if the process brings none either.
func (t *task) proposalForOnlyKey(main, keys *ledger) *Proposal {
	switch {
	case !t.joins:
		return exactly(t.known.rules) // the key was refilled with all the others
	case !t.proposal.rules.empty() || !t.result.rules.empty():
		return t.proposal
	case !keys.rules.empty():
		return exactly(keys.rules)
	}
	return exactly(main.rules)
}

// transact redates, edits and lends, as the task asks. storeHold is how long the whole store is on hold.
func (t *task) transact(config *Config, storeHold time.Duration) error {
	l := &t.result.ledger
	if t.stall != (stall{}) {
		l.set.Redate(t.stall.cost, t.stall.since, max(t.now, l.booked))
		l.dirty = true
	}
	if t.edit != nil {
		if err := t.edit(l, t.now); err != nil {
			return locate(err, config.Store, t.set.key, false)
		}
	}
	// Limits that have been accepted once need not be again.
	isNew, isUsed := l.rules != t.known.rules || t.joins, t.proposal != nil || t.set.name != store.Main
	if config.Accept != nil && isNew && isUsed {
		if err := config.Accept(l.rules.Limits); err != nil {
			return store.Unusable(fmt.Errorf("%v holds the limit %v: %w", config.Store, l.rules.Limits, err))
		}
	}
	if t.asks {
		t.answer = l.lend(&t.request, l.onHoldUntil(storeHold, t.now), t.now)
	}
	if t.answer.lease != nil {
		t.receipt = t.answer.lease.receipt
	} else if t.returned.hasLeftover() {
		t.receipt = l.receipts.issue()
	}
	return nil
}

// locate says where an error of [ledger.join] happened.
func locate(err error, s store.Store, key string, everyKey bool) error {
	if conflict, ok := errors.AsType[*ConflictError](err); ok {
		conflict.Store, conflict.Key, conflict.EveryKey = s.String(), key, everyKey
		return conflict
	}
	return store.Unusable(fmt.Errorf("%v %w", s, err))
}
