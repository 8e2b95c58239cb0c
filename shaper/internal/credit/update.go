package credit

import (
	"cmp"

	"github.com/throttle/throttle/shaper/internal/lease"
)

// This file changes the limits of keys. The new ones take over what a key has spent.
//
// The time is read after a key is shut. An open key may be charged after any earlier
// reading, and a window would take that charge for a debt.

// Update replaces the default plan.
func (t *Table[W]) Update(plan *Plan) {
	old := t.perKey
	t.perKey = plan
	for k := range t.Keys {
		if k.plan != old {
			continue
		}
		t.carryOver(k, plan, t.source.now())
		switch {
		case k.overflow:
			t.attach(k, plan, overflowName(plan))
		case (old.shared == nil) != (plan.shared == nil):
			k.plan = nil // its limits move to the store or from it
		}
	}
	t.rerank()
}

// UpdateKey gives one key a plan of its own or, if plan is nil, takes that away.
func (t *Table[W]) UpdateKey(hash uint64, name Name, plan *Plan) {
	t.own[hash] = plan
	if plan == nil && !t.named.Has(name.Class) {
		delete(t.own, hash)
	}
	if k := t.find(hash); k != nil {
		t.reassign(k, name, t.source.now())
	} else {
		t.attach(new(Key[W]), t.planOf(hash, name), name) // what it has spent may be in the store
	}
}

// UpdateNamed replaces the named plans. Only hashes are kept, so a key's local limits are matched
// anew when its name is next at hand, in Add or Renew.
func (t *Table[W]) UpdateNamed(named *NamedPlans) {
	t.named, t.renamed = named, t.source.now()
	for k := range t.Keys {
		if !k.overflow {
			k.plan = nil
		}
	}
	t.rerank()
	if client := t.source.client; client != nil {
		client.Rematch(func(class string) (*lease.Proposal, bool) { return t.namedPlan(class).inStore() })
	}
}

// Renew brings the plan of k up to date, if that has been waiting for its name.
func (t *Table[W]) Renew(k *Key[W], name Name) {
	if k.plan == nil {
		t.reassign(k, name, t.renamed)
	}
}

func (t *Table[W]) reassign(k *Key[W], name Name, at instant) {
	plan := t.planOf(k.id, name)
	t.carryOver(k, plan, at)
	t.attach(k, plan, name)
}

func (t *Table[W]) planOf(hash uint64, name Name) *Plan {
	if plan, found := t.own[hash]; found {
		return cmp.Or(plan, t.perKey)
	}
	return t.namedPlan(name.Class)
}

func (t *Table[W]) namedPlan(class string) (plan *Plan) {
	if t.named.Len() > 0 {
		plan, _ = t.named.Find(class)
	}
	return cmp.Or(plan, t.perKey)
}

// carryOver puts the local limits of k under plan. A key that has been idle for a period
// starts afresh, as if it had been forgotten. Rest alone may come of a cut in its burst.
func (t *Table[W]) carryOver(k *Key[W], plan *Plan, at instant) {
	idle := k.restsAt() <= at && k.local.IdleForAPeriod(k.ownTime(at))
	k.local.Update(plan.local, k.ownTime(at))
	if idle {
		k.local.Reset(t.source.config.StartEmpty, t.started)
	}
	k.plan = plan
}

// Reset returns the local limits of every key to their starting state.
func (t *Table[W]) Reset(now instant) {
	t.started = now
	for k := range t.Keys {
		k.local.Reset(t.source.config.StartEmpty, now)
	}
	t.rerank()
}

// rerank follows a change after which any key may be at rest.
func (t *Table[W]) rerank() {
	entries := t.rests.Entries()
	for i := range entries {
		entries[i].Rank = 0
	}
}
