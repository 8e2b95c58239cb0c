package shaper

import "hash/maphash"

// A flow is one key's limits and queue.
type flow[T any] struct {
	key     uint64
	states  []state
	backlog *backlog[T] // nil unless units wait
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
	flows map[uint64]*flow[T]
	// rests ranks each flow by the earliest that it may be at rest.
	rests heap[instant, *flow[T]]
	// fresh is the state of a key that has sent nothing since the start.
	fresh set
	// common serves the keys beyond most, and every unit if there are no keys.
	common     flow[T]
	overflowed int64
}

func (k *keyTable[T]) limitsOf(f *flow[T]) set { return set{k.fresh.rules, f.states, nil} }

func (k *keyTable[T]) find(key uint64, now instant) *flow[T] {
	if k.flows == nil {
		return &k.common
	}
	if f := k.flows[key]; f != nil {
		return f
	}
	var f *flow[T]
	// While common has a queue this key may be in it, and must not overtake itself.
	if k.common.backlog == nil {
		if len(k.flows) >= min(keepAtRest, k.most) {
			f = k.forgetOne(now)
		}
		if f == nil && len(k.flows) < k.most {
			f = new(flow[T])
			f.states = f.first[:0]
			k.rests.push(now, f)
		}
	}
	if f == nil {
		k.overflowed++
		return &k.common
	}
	f.key, k.flows[key] = key, f
	k.refresh(f)
	return f
}

// forgetOne returns a flow that was at rest, for reuse, if there is one.
func (k *keyTable[T]) forgetOne(now instant) *flow[T] {
	for len(k.rests) > 0 && k.rests[0].rank <= now {
		f := k.rests[0].value
		limits := k.limitsOf(f)
		rests := limits.restsAt()
		if f.backlog != nil {
			rests = max(rests, plus(now, catchUp))
		}
		if rests <= now {
			delete(k.flows, f.key)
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
	for i := range k.rests {
		change(k.rests[i].value)
		k.rests[i].rank = 0
	}
}

func (k *keyTable[T]) reset(empty bool, now instant) {
	k.fresh.reset(empty, now)
	k.revise(k.refresh)
}

func (k *keyTable[T]) update(rules []rule, now instant) {
	k.revise(func(f *flow[T]) {
		old := k.limitsOf(f)
		f.states = append(f.states[:0], old.successor(rules, now).states...)
	})
	k.fresh = k.fresh.successor(rules, now)
}
