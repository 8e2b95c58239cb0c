package lease

import "github.com/throttle/throttle/shaper/internal/algorithm"

// This file mends a ledger that the store has lost. Each process knows it as of its
// own last visit, so the ledger becomes the latest of those, plus what was spent since.

// replaces reports whether l was begun because the store had lost known.
func (l *ledger) replaces(known *ledger) bool {
	return l.created > known.written && l.created < known.mattersUntil() && l.refilled < l.created
}

// lacks reports whether l was put back from an earlier state than known.
func (l *ledger) lacks(known *ledger) bool {
	return l.source != nil && l.source.written < known.written && known.written < l.restored &&
		l.created == known.created && l.refilled <= known.refilled
}

// asSource returns what is kept of l once it has been put back. It is never changed.
func (l *ledger) asSource() *ledger {
	return &ledger{rules: l.rules, set: *l.set.Clone(), written: l.written}
}

// absorb makes l carry on from lost, and no longer from its source.
func (l *ledger) absorb(lost *ledger, now instant) {
	if l.rules.empty() {
		l.rules = lost.rules
		l.set = algorithm.NewSet(lost.rules.Rules)
	}
	sum, before := lost.set.Clone(), l.source.set.Clone()
	sum.Update(l.rules.Rules, now)
	before.Update(l.rules.Rules, now)
	for i := range sum.List {
		rule := &sum.List[i]
		addLoad(rule, sum.State(i), rule.Advance(l.set.State(i), now)-rule.Advance(before.State(i), now), now)
	}
	l.set, l.source = *sum, lost.asSource()
	l.holdEnds, l.refilled = max(l.holdEnds, lost.holdEnds), max(l.refilled, lost.refilled)
	if lost.keys != nil {
		keys := l.ensureKeys(now)
		keys.refilled = max(keys.refilled, lost.keys.refilled)
	}
	l.created = lost.created // so that no other survivor takes l for a replacement
	l.dirty = true
}

// forgetSource shortens the record, once every running process has had time to compare.
func (l *ledger) forgetSource(now instant) {
	if l.source != nil && now > max(l.restored+keepSource, l.source.restsAt()) {
		l.source = nil
	}
}
