package lease

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
	"github.com/throttle/throttle/shaper/store"
)

// pinTime is how long limits that were set on purpose must rest before a
// newcomer's may replace them. It spans the pauses of a job that is still running.
const pinTime = time.Minute

// formerTime is how long processes may disagree about a key's limits, as in a
// deploy, with nothing that the key has spent being forgotten.
const formerTime = time.Minute

// ErrNoLimit matches the error of a process that brings no limit to a store that has none.
var ErrNoLimit = errors.New("holds no limit, and none was given")

// A ConflictError says that a store is in use under other limits. It matches
// [store.ErrUnusable].
type ConflictError struct {
	Store         string
	Key           string // if the limits are one key's
	EveryKey      bool   // if they are those that each key gets
	Held, Brought []limit.Limit
}

func (e *ConflictError) Error() string {
	scope := ""
	switch {
	case e.EveryKey:
		scope = " for each key"
	case e.Key != "":
		scope = fmt.Sprintf(" for the key %q", e.Key)
	}
	return fmt.Sprintf("%s is in use with the limit %s%s, not %s", e.Store, limit.List(e.Held), scope, limit.List(e.Brought))
}

func (e *ConflictError) Unwrap() error { return store.ErrUnusable }

// A Proposal is the limits that a process brings to a store.
type Proposal struct {
	given   limit.List // with none, it takes the store's
	rules   *rules
	resolve func(limit.List) (limit.List, error)

	withFallback *algorithm.Rules // made when a key that has these limits first falls back
}

// Propose checks the limits as the user gave them. resolve fills in this
// process's defaults, which apply only where the store has no algorithm.
func Propose(given limit.List, resolve func(limit.List) (limit.List, error)) (*Proposal, error) {
	resolved, err := resolve(given)
	if err != nil {
		return nil, err
	}
	return &Proposal{given: given, rules: newRules(resolved), resolve: resolve}, nil
}

func isNamed(l limit.Limit) bool { return limit.Named(l) != 0 }

func (p *Proposal) namesAlgorithm() bool { return slices.ContainsFunc(p.given, isNamed) }

// rateOf strips a limit of how it is enforced and spelled.
func rateOf(l limit.Limit) limit.Limit {
	return limit.Limit{Count: l.Count, Period: l.Period, Measure: l.Measure}
}

// matches reports whether stored has the limits of p, in any order.
func (p *Proposal) matches(stored *rules) bool {
	if stored == p.rules {
		return true
	}
	unmatched := slices.Clone(stored.Limits)
	// Those that name an algorithm choose first, as the others take any.
	for _, named := range []bool{true, false} {
		for i, l := range p.rules.Limits {
			if isNamed(p.given[i]) != named {
				continue
			}
			match := slices.IndexFunc(unmatched, func(h limit.Limit) bool {
				h.Bits = l.Bits
				return h == l || !named && rateOf(h) == rateOf(l)
			})
			if match < 0 {
				return false
			}
			unmatched = slices.Delete(unmatched, match, match+1)
		}
	}
	return len(unmatched) == 0 || len(p.given) == 0
}

// inPlaceOf returns the rules of p for a ledger that is in use. One limit that
// names no algorithm keeps the one that the running processes have.
func (p *Proposal) inPlaceOf(stored *rules) *rules {
	if len(stored.Limits) != 1 || len(p.given) != 1 || p.namesAlgorithm() {
		return p.rules
	}
	l := p.given[0]
	l.Algorithm = stored.Limits[0].Algorithm
	resolved, err := p.resolve(limit.List{l})
	if err != nil {
		return p.rules // unlimited has no algorithm
	}
	return newRules(resolved)
}

func (l *ledger) pinnedUntil() instant {
	if !l.pinned {
		return 0
	}
	return arith.Add(max(l.restsAt(), l.agreed, l.holdEnds), pinTime)
}

// A role says what becomes of a process whose limits differ from those in use.
type role bool

const (
	asNewcomer role = true  // it is refused
	asMember   role = false // it has joined the main ledger, so its limits for a key apply
)

// join settles which limits hold when a process brings p, and reports whether
// p was overruled. The error is ErrNoLimit, or a *ConflictError without its place.
func (l *ledger) join(p *Proposal, r role, s start, now instant) (overruled bool, err error) {
	if l.pinned && l.pinnedUntil() <= now {
		l.pinned, l.dirty = false, true
	}
	if now > l.agreed+formerTime {
		l.former = nil
	}
	switch isNew := l.rules.empty(); {
	case isNew && p.rules.empty():
		return false, ErrNoLimit
	case !isNew && p.matches(l.rules):
		l.chooseAlgorithm(p, now)
	case l.pinned:
		l.chooseAlgorithm(p, now)
		return true, nil
	case isNew || l.restsAt() <= now:
		l.revise(p.rules, now)
		l.restart(s, now)
		l.provisional = false
	case r == asNewcomer:
		return false, &ConflictError{Held: l.rules.Limits, Brought: p.given}
	default:
		l.switchTo(p, now)
	}
	return false, nil
}

// switchTo replaces the limits of a key that is in use, and goes on counting
// under the former ones. A process that has yet to hear of the change switches
// back, and converting the state to and fro would forget what the smaller
// limits cannot hold.
func (l *ledger) switchTo(p *Proposal, now instant) {
	former := l.former
	l.former = &ledger{rules: l.rules, set: *l.set.Clone()}
	if former != nil && p.matches(former.rules) {
		l.rules, l.set = former.rules, former.set
		l.announce(now)
	} else {
		l.revise(p.rules, now)
	}
}

// chargeFormer counts c under the former limits. It leaves no debt in a bucket,
// as c passed under other limits.
func (l *ledger) chargeFormer(c cost, now instant) {
	for i := 0; l.former != nil && i < len(l.former.set.List); i++ {
		rule, state := &l.former.set.List[i], l.former.set.State(i)
		n := c.In(rule.Measure)
		if limit.IsBucket(rule.Algorithm) {
			n = min(n, rule.Capacity-rule.Advance(state, now))
		}
		addLoad(rule, state, n, now)
	}
}

// chooseAlgorithm gives limits that are provisional the defaults of p. Whoever
// set them could not know whether their users would wait or drop.
func (l *ledger) chooseAlgorithm(p *Proposal, now instant) {
	if !l.provisional || p.namesAlgorithm() {
		return
	}
	var rates limit.List
	for _, stored := range l.rules.Limits {
		rate := rateOf(stored)
		rate.Bits = stored.Bits
		rates = append(rates, rate)
	}
	if resolved, err := p.resolve(rates); err == nil {
		l.revise(newRules(resolved), now)
	}
	l.provisional = false
}

// restoreLimits puts back the limits that a running process knows, if the store has
// forgotten them or has them from a process that missed a change.
func (l *ledger) restoreLimits(known *ledger, now instant) {
	if known.rules.empty() || !l.rules.empty() && l.agreed >= known.agreed {
		return
	}
	l.revise(known.rules, now)
	l.agreed = known.agreed
	l.pinned = known.pinned
}

// pin replaces the limits on purpose, so that they overrule a newcomer's.
func (l *ledger) pin(r *rules, now instant) {
	l.outlastOldState()
	l.revise(r, now)
	l.pinned = true
	l.provisional = false
}

// pinKeys is pin for the limits that each key gets.
func (l *ledger) pinKeys(p *Proposal, now instant) {
	keys := l.ensureKeys(now)
	keys.pin(p.inPlaceOf(keys.rules), now)
	keys.set.Refill() // each key has a state of its own
	l.keepLong(now)
}

// impose is pin for a process that will not use the limits itself.
func (l *ledger) impose(p *Proposal, now instant) {
	switch {
	case !l.rules.empty() && p.matches(l.rules):
		l.pinned = true
	case !l.rules.empty() && l.restsAt() > now:
		l.pin(p.inPlaceOf(l.rules), now)
	default:
		l.pin(p.rules, now)
		l.provisional = !p.namesAlgorithm()
	}
}

// ensureKeys returns the main ledger's part for keys.
func (l *ledger) ensureKeys(now instant) *ledger {
	if l.keys == nil {
		l.keys = new(emptyLedger())
		l.keys.created = now
	}
	return l.keys
}

// applyRefill tells a key's ledger of a refill of all keys since it was last used.
func (l *ledger) applyRefill(keys *ledger) {
	if l.refilled >= keys.refilled {
		return
	}
	source := l.source
	*l = ledger{
		rules: noRules, set: noKeys.set, refilled: keys.refilled,
		created: l.created, restored: l.restored, written: l.written, skew: l.skew, agreed: l.agreed,
	}
	if source != nil { // another process may know of units since the refill
		l.source = &ledger{rules: noRules, set: noKeys.set, written: source.written}
	}
}

// exactly proposes limits that are already resolved.
func exactly(r *rules) *Proposal {
	resolve := func(limits limit.List) (limit.List, error) { return limit.Resolve(limits, false, false) }
	return &Proposal{given: r.Limits, rules: r, resolve: resolve}
}
