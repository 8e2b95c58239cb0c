package lease

import (
	"slices"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

const (
	// keepRested is how long a store keeps limits that are at rest. It is
	// longer than poll, so that those who wait see a reset.
	keepRested = time.Second
	// keepLong is how long it keeps what a process could not know otherwise:
	// that the limits were changed, or that their empty start is over.
	keepLong = 24 * time.Hour
	// keepSource is the least time for which it keeps the state that a ledger was put back from.
	keepSource = time.Minute
)

// rules are resolved limits, with their spelling in the store.
type rules struct {
	*algorithm.Rules
	texts []string
}

func newRules(resolved limit.List) *rules {
	r := &rules{Rules: algorithm.NewRules(resolved, false)}
	for _, l := range resolved {
		r.texts = append(r.texts, l.String())
	}
	return r
}

// noRules stands for limits that are not known yet.
var noRules = newRules(nil)

func (r *rules) empty() bool { return len(r.Limits) == 0 }

func (r *rules) equal(other *rules) bool { return r == other || slices.Equal(r.Limits, other.Limits) }

// A ledger is a set of limits as a store holds it. Its instants are by the
// store's clock plus skew. docs/state-format.md describes the fields.
type ledger struct {
	rules *rules
	set   algorithm.Set

	agreed      instant // when the limits were last replaced or reset
	pinned      bool    // they were set on purpose, and win over what a newcomer brings
	provisional bool    // the first process to use them chooses their algorithm
	refilled    instant // when they were last reset on purpose
	holdEnds    instant // nothing passes before
	booked      instant // when the latest lease opens; none opens before
	tickets     tickets
	claim       claim
	receipts    receipts

	created  instant       // tells a ledger from one that replaced it after a loss
	restored instant       // when a process last put it back after a loss
	written  instant       // the time of the latest write
	skew     time.Duration // how far the store's clock has stepped back
	kept     instant       // the store keeps the ledger until then, at least

	// keys is in the main ledger, if keys are shared. It has the limits that a
	// key starts with, and its busy is a time by which every key will be at rest.
	keys *ledger
	busy instant

	// source is the state that was put back at restored. See [ledger.absorb].
	source *ledger

	// former is in a key whose limits were just replaced. See [ledger.switchTo].
	former *ledger

	dirty bool // it differs from the store's
}

func emptyLedger() ledger { return ledger{rules: noRules, set: algorithm.NewSet(noRules.Rules)} }

func (l *ledger) clone() ledger {
	copied := *l
	copied.set = algorithm.Set{}
	copied.set.CopyFrom(&l.set)
	if l.keys != nil {
		copied.keys = new(l.keys.clone())
	}
	if l.former != nil {
		copied.former = new(l.former.clone())
	}
	return copied
}

// restsAt says when the limits will be as good as new.
func (l *ledger) restsAt() instant {
	at := max(l.set.RestsAt(), l.booked, l.busy)
	if l.former != nil {
		at = max(at, min(l.former.restsAt(), l.agreed+formerTime))
	}
	return at
}

// mattersUntil says until when losing the ledger would change a decision.
func (l *ledger) mattersUntil() instant {
	until := max(l.restsAt(), l.holdEnds, l.pinnedUntil())
	if l.keys != nil {
		until = max(until, l.keys.mattersUntil())
	}
	return until
}

// keptUntil says until when a ledger that is missing has been lost, and has not expired.
func (l *ledger) keptUntil() instant { return max(l.mattersUntil(), l.kept) }

// keep is how long the store must keep the ledger.
func (l *ledger) keep(now instant) time.Duration {
	return arith.Add(max(l.keptUntil(), now)-now, keepRested)
}

// timeAt turns a reading of the store's clock into the ledger's time, which
// never moves back while anything depends on it.
func (l *ledger) timeAt(reading instant) instant {
	now := arith.Add(reading, l.skew)
	if behind := l.written - now; behind > storeTimeout {
		l.skew += behind
		l.dirty = true
	}
	// A smaller gap may only mean that the last writer's reading was fresher.
	now = max(now, l.written)
	if l.skew > 0 && l.mattersUntil() <= now {
		now -= l.skew
		l.dropSkew()
	}
	l.written = now
	if l.created == 0 {
		l.created = now
	}
	return now
}

// dropSkew returns a ledger at rest to the store's clock, so that its windows
// align with Unix time again.
func (l *ledger) dropSkew() {
	l.set.Refill()
	l.booked, l.holdEnds, l.busy, l.restored, l.skew = 0, 0, 0, 0, 0
	l.tickets, l.claim, l.former, l.source, l.pinned = tickets{}, claim{}, nil, nil, false
	l.dirty = true
	if l.keys != nil {
		l.keys.dropSkew()
	}
}

// revise replaces the limits, which carry on from the old ones.
func (l *ledger) revise(r *rules, now instant) {
	l.rules = r
	l.set.Update(r.Rules, max(now, l.booked))
	l.announce(now)
}

// announce marks a change of the limits, or their reset.
func (l *ledger) announce(now instant) {
	l.agreed = max(now, l.agreed+1)
	l.dirty = true
}

// A start is how limits begin: with all their credit, or with none at a time.
type start struct {
	empty bool
	at    instant
}

// restart returns the limits to their starting state.
func (l *ledger) restart(s start, now instant) {
	l.set.Reset(s.empty, s.at)
	l.booked, l.claim, l.former, l.receipts = 0, claim{}, nil, receipts{}
	l.announce(now)
}

// refill is a restart that a user asks for. It lifts a hold, and reaches every key.
func (l *ledger) refill(empty bool, now instant) {
	l.outlastOldState()
	l.restart(start{empty, now}, now)
	l.holdEnds = 0
	l.refilled = max(now, l.refilled+1)
	if keys := l.keys; keys != nil {
		// Each key learns of the refill when it is next used.
		keys.busy = 0
		keys.refill(false, now)
	}
}

// outlastOldState comes before a change that frees credit. If the ledger expired
// sooner than it would have, a process would take it for lost and put back the old one.
func (l *ledger) outlastOldState() { l.kept = min(l.keptUntil(), algorithm.Latest) }

func (l *ledger) hold(until instant) {
	l.holdEnds = max(l.holdEnds, min(until, algorithm.Latest))
	l.dirty = true
}

// onHoldUntil says when the later of the ledger's own hold and the whole store's ends.
func (l *ledger) onHoldUntil(storeHold time.Duration, now instant) instant {
	if storeHold <= 0 {
		return l.holdEnds
	}
	return max(l.holdEnds, arith.Add(now, storeHold))
}

// keepLong has the store keep the ledger for processes that are idle, or yet to start.
func (l *ledger) keepLong(now instant) {
	l.kept = max(l.kept, now+keepLong)
	l.dirty = true
}

func (l *ledger) outlastsKeys(span time.Duration, now instant) bool {
	return l.keys != nil && arith.Add(now, span) <= l.keys.busy
}

// outlastKeys notes in the main ledger that a key matters for span more. If keys
// have no limits yet, that key's become the default.
func (l *ledger) outlastKeys(span time.Duration, r *rules, now instant) {
	if l.outlastsKeys(span, now) {
		return
	}
	keys := l.ensureKeys(now)
	if keys.rules.empty() {
		// agreed stays at zero, so the limits of any running process win over these.
		keys.rules = r
		keys.set = algorithm.NewSet(r.Rules)
	}
	// The margin spares most writes of a key a write of the main ledger.
	margin := max(poll, span/8)
	keys.busy = min(arith.Add(now, arith.Add(span, margin)), algorithm.Latest)
	l.dirty = true
}

// addLoad counts n more against a limit, whether or not it fits.
func addLoad(rule *algorithm.Rule, state *algorithm.State, n int64, now instant) {
	if rule.Advance(state, now); n > 0 {
		state.Used, state.Charged = arith.Add(state.Used, n), state.At
	}
}
