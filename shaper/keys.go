package shaper

import "hash/maphash"

// A flow is one key's limits and queue.
type flow[T any] struct {
	key     uint64
	states  []state
	backlog *backlog[T] // nil unless units wait
	parked  bool        // out of keyTable.rests until its queue is empty
	first   [1]state    // backs states in the usual case, saving a cache miss
}

// keepAtRest is how many keys are remembered before those at rest make way.
// Forgetting a key changes no decision, but costs time if it comes back.
const keepAtRest = 4096

// keyTable finds a key's flow, in bounded memory. Two of a million keys have
// the same hash, and so share a limit, about once in 40 million runs.
type keyTable[T any] struct {
	seed  maphash.Seed
	most  int
	flows index[T]
	// rests ranks each flow by the earliest that it may be at rest.
	rests heap[instant, *flow[T]]
	// fresh is the state of a key that has sent nothing since the start.
	fresh set
	view  set // the rules of fresh, with the states of some flow
	// common serves the keys beyond most, and every unit if there are no keys.
	common     flow[T]
	overflowed int64
	inCommon   map[uint64]int // how many units of each key wait in the queue of common
}

func newKeyTable[T any](most int) keyTable[T] {
	return keyTable[T]{seed: maphash.MakeSeed(), most: most, inCommon: map[uint64]int{}, flows: index[T]{slots: make([]*flow[T], 256)}}
}

// limitsOf returns a set that is good until the next call.
func (k *keyTable[T]) limitsOf(f *flow[T]) *set {
	k.view.states = f.states
	return &k.view
}

func (k *keyTable[T]) find(key uint64, now instant) *flow[T] {
	if k.most == 0 {
		return &k.common
	}
	if f := k.flows.get(key); f != nil {
		return f
	}
	var f *flow[T]
	if k.inCommon[key] == 0 { // or else the key would overtake itself
		if k.flows.len >= min(keepAtRest, k.most) {
			f = k.forgetOne(now)
		}
		if f == nil && k.flows.len < k.most {
			f = new(flow[T])
			f.states = f.first[:0]
			k.rests.push(now, f)
		}
	}
	if f == nil {
		k.overflowed++
		return &k.common
	}
	f.key = key
	k.flows.add(f)
	k.refresh(f)
	return f
}

// noteQueued is told when a unit joins (1) or leaves (-1) the queue of f.
func (k *keyTable[T]) noteQueued(f *flow[T], key uint64, change int) {
	if f.parked && f.length() == 0 {
		f.parked = false
		k.rests.push(0, f)
	}
	if f != &k.common || k.most == 0 {
		return
	}
	if k.inCommon[key] += change; k.inCommon[key] == 0 {
		delete(k.inCommon, key)
	}
}

// forgetOne returns a flow that was at rest, for reuse, if there is one.
func (k *keyTable[T]) forgetOne(now instant) *flow[T] {
	for len(k.rests) > 0 && k.rests[0].rank <= now {
		f := k.rests[0].value
		if f.length() > 0 {
			f.parked = true
			k.rests.pop()
			continue
		}
		rests := k.limitsOf(f).restsAt()
		if f.backlog != nil { // empty, but still in the schedule
			rests = max(rests, plus(now, catchUp))
		}
		if rests <= now {
			k.flows.remove(f)
			return f
		}
		k.rests.rerank(rests)
	}
	return nil
}

func (k *keyTable[T]) refresh(f *flow[T]) {
	f.states = f.states[:0]
	for _, s := range k.fresh.states {
		f.states = append(f.states, s.clone())
	}
}

// revise applies change to every flow, after which any may be at rest.
func (k *keyTable[T]) revise(change func(*flow[T])) {
	change(&k.common)
	for _, f := range k.flows.slots {
		if f != nil {
			change(f)
		}
	}
	for i := range k.rests {
		k.rests[i].rank = 0
	}
}

func (k *keyTable[T]) reset(empty bool, now instant) {
	k.fresh.reset(empty, now)
	k.revise(k.refresh)
}

func (k *keyTable[T]) update(rules []rule, now instant) {
	k.revise(func(f *flow[T]) {
		f.states = append(f.states[:0], k.limitsOf(f).successor(rules, now).states...)
	})
	k.fresh, k.view.rules = k.fresh.successor(rules, now), rules
}
