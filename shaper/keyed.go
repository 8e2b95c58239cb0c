package shaper

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/lease"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A Keyed is a [Limiter] for each key, such as a client's address or API token.
// It is safe for concurrent use.
//
// A key at rest is forgotten when a new one needs the room, so no goroutine
// has to sweep. Memory grows with the most keys in use at once, by about 150 bytes
// each, as only a 64-bit hash of a key is kept. Past [Config.MaxKeys] busy keys,
// or up to a sixteenth more, newcomers share one limit.
type Keyed struct {
	seed   maphash.Seed
	clock  *clock
	config Config
	shards []shard
	source *credit.Source // guarded by the lock of the first shard

	updating sync.Mutex // held throughout an Update or UpdateKey
	settings limit.Settings
}

// A Decision is the answer of a [Keyed] for one key.
type Decision struct {
	// OK says that the request may pass, and has been charged.
	OK bool
	// Limit is the most that fits at once: the least burst or count of the key's limits.
	Limit int64
	// Remaining is how much more fits now.
	Remaining int64
	// Reset is how long it is until all of Limit fits again.
	Reset time.Duration
	// RetryAfter is 0 if OK, and otherwise how long until the same request would
	// pass. It is [Never] if it is too large ever to pass, and after Close.
	RetryAfter time.Duration
}

// NewKeyed returns a Keyed that gives each key limit. It takes the options of [NewLimiter].
func NewKeyed(limit Limit, options ...Option) (*Keyed, error) {
	config, err := Config{Limits: []Limit{limit}}.with(options)
	if err != nil {
		return nil, err
	}
	return NewKeyedFrom(config)
}

// NewKeyedFrom is [NewKeyed] for a Config, which may also set MaxKeys and LimitsFor.
func NewKeyedFrom(config Config) (*Keyed, error) {
	if err := config.validateForLimiter(); err != nil {
		return nil, err
	}
	k := &Keyed{seed: maphash.MakeSeed(), clock: newClock(), config: config, settings: config.settings()}
	count, keysInEach := config.shards()
	k.shards = make([]shard, count)
	first := &k.shards[0]
	first.Lock()
	defer first.Unlock()
	source, err := config.newSource(true, false, lease.Owner{Lock: first, Now: k.clock.now, Changed: first.wakeAll}, nil)
	if err != nil {
		return nil, err
	}
	k.source = source
	for i := range k.shards {
		k.shards[i].keys = credit.NewTable[keyWaiters](source, credit.KeepAtRest/count, keysInEach)
	}
	if err := source.Join(); err != nil {
		return nil, err
	}
	return k, nil
}

// shards says how many shards a Keyed has, and how many keys each may hold.
func (c *Config) shards() (count, keysInEach int) {
	// With so many keys in each, chance fills none before MaxKeys are in use.
	const mostShards, fewestKeys = 64, 8192
	most := cmp.Or(c.MaxKeys, DefaultMaxKeys)
	count = min(mostShards, most/fewestKeys)
	if count <= 1 || c.Sharing.Store != nil { // under one lock, all callers' keys go to the store together
		return 1, most
	}
	return count, most/count + most/count/16
}

// Allow decides whether one unit of key may pass now, and charges it if so.
func (k *Keyed) Allow(key string) Decision { return k.AllowN(key, 1) }

// AllowN is Allow for n at once. It refuses while others Wait for this key.
func (k *Keyed) AllowN(key string, n int) Decision {
	hash, now := maphash.String(k.seed, key), k.clock.now()
	c := limit.InAll(int64(n))
	sh, state := k.lock(hash, key, now)
	if state.Lacks(c, now) && state.Waiting == nil && n >= 0 {
		now = state.Fetch(c, now)
		state = sh.find(hash, key, now) // the lock was let go
	}
	d := Decision{Limit: state.Capacity()}
	switch waiters := state.Waiting; {
	case sh.closed || n < 0:
		d.RetryAfter = Never
	case waiters != nil && waiters.len > 0:
		d.RetryAfter = Never
		d.Reset = waiters.next(context.Background(), &state.Set, limit.InAll(d.Limit), now)
		if !state.Oversize(c) {
			d.RetryAfter = max(1, waiters.next(context.Background(), &state.Set, c, now))
		}
	default:
		due := algorithm.Admit(state.Limits(), c, algorithm.NoWait, now, now)
		if d.OK = due <= now; d.OK {
			d.Remaining, _, d.Reset = state.Balance(0, now)
			break
		}
		d.Remaining, d.RetryAfter, d.Reset = state.Balance(int64(n), now)
		if d.RetryAfter = max(1, d.RetryAfter); due == Never {
			d.RetryAfter = Never
		}
	}
	sh.Unlock()
	return d
}

// Wait is [Limiter.Wait] for one key. Other keys are not held up.
func (k *Keyed) Wait(ctx context.Context, key string, n int) error {
	if k.config.Textbook {
		return errTextbookWaits
	}
	sh, state := k.lock(maphash.String(k.seed, key), key, k.clock.now())
	defer sh.Unlock()
	waiters := sh.enter(state, k.clock)
	defer sh.leave(state)
	return waiters.waitFor(ctx, func() *credit.Set {
		sh.keys.Renew(state, nameOf(key))
		state.OnAnswer(waiters.answered)
		return &state.Set
	}, n)
}

// lock returns the state of a key, and its shard, locked.
func (k *Keyed) lock(hash uint64, key string, now instant) (*shard, *keyState) {
	sh := k.shardOf(hash)
	sh.Lock()
	state := sh.find(hash, key, now)
	if first := &k.shards[0]; state.IsOverflow() && sh != first {
		// Newcomers share one limit, not one for each shard.
		plan := state.Plan()
		sh.Unlock()
		first.Lock()
		return first, first.keys.Overflow(plan)
	}
	return sh, state
}

func (k *Keyed) shardOf(hash uint64) *shard {
	return &k.shards[(hash>>32)*uint64(len(k.shards))>>32] // the table goes by the low half
}

// Update replaces the limits of every key that has none of its own, as [Limiter.Update]
// does. What a key has spent stays spent. Under [Sharing] it acts on the store,
// and so on every process, those that start later included.
func (k *Keyed) Update(limits ...Limit) error {
	k.updating.Lock()
	defer k.updating.Unlock()
	filled := k.settings.Fill(limits)
	if err := k.checkMeasure(filled); err != nil {
		return err
	}
	k.shards[0].Lock()
	plan, err := k.source.UpdatePerKey(filled)
	k.shards[0].Unlock()
	if err != nil {
		return err
	}
	k.settings.Remember(filled)
	k.eachShard(func(sh *shard) {
		sh.keys.Update(plan, k.clock.now())
		sh.wakeAll()
	})
	return nil
}

// UpdateKey gives one key limits of its own, which it keeps until they are changed.
// No limits remove them. What the key has spent stays spent. Under [Sharing] the
// store has what was spent, but each process must be told of the key's limits.
func (k *Keyed) UpdateKey(key string, limits ...Limit) error {
	k.updating.Lock()
	defer k.updating.Unlock()
	var plan *credit.Plan
	if len(limits) > 0 {
		settings := k.config.algorithmOnly()
		filled := settings.Fill(limits)
		err := k.checkMeasure(filled)
		if err == nil {
			plan, err = k.source.OwnPlan(filled)
		}
		if err != nil {
			return err
		}
	}
	hash := maphash.String(k.seed, key)
	sh := k.shardOf(hash)
	sh.Lock()
	defer sh.Unlock()
	sh.keys.UpdateKey(hash, nameOf(key), plan, k.clock.now())
	if state := sh.keys.Get(hash); state != nil && state.Waiting != nil {
		state.Waiting.wake()
	}
	return nil
}

// checkMeasure refuses limits that count something else than the first ones did, as n would change its meaning.
func (k *Keyed) checkMeasure(list Limits) error {
	return cmp.Or(checkOneMeasure(list), checkOneMeasure(slices.Concat(list, k.config.Limits)))
}

// Close refuses everything from now on, and ends each Wait with [ErrClosed].
// A Keyed that is not shared and that nobody waits on need not be closed.
func (k *Keyed) Close() error {
	k.eachShard((*shard).close)
	k.shards[0].Lock()
	defer k.shards[0].Unlock()
	k.source.Close()
	return nil
}

func (k *Keyed) eachShard(do func(*shard)) {
	for i := range k.shards {
		sh := &k.shards[i]
		sh.Lock()
		do(sh)
		sh.Unlock()
	}
}
