package shaper

import (
	"cmp"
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
// has to sweep. Memory grows with the most keys in use at once, by about 170 bytes
// each, as only a 64-bit hash of a key is kept. Past [Config.MaxKeys] busy keys,
// newcomers share one limit.
type Keyed struct {
	seed   maphash.Seed
	clock  *clock
	config Config
	keys   *credit.Table[keyWaiters]

	mu       sync.Mutex // guards the rest, and the table but for its open keys
	source   *credit.Source
	settings limit.Settings
	closed   bool
	// spare holds, by their keys' hashes, the lists that were last let go. If a key
	// comes straight back, its list still knows how late it woke, and makes that good.
	spare [64]*keyWaiters
}

// A Decision is the answer of a [Keyed] for one key.
type Decision struct {
	// OK says that the request may pass, and has been charged.
	OK bool
	// Limit is the most that fits at once: the least burst or count of the key's limits.
	// For a key that is [Unlimited], it and Remaining are [math.MaxInt64].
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
	k.mu.Lock()
	defer k.mu.Unlock()
	source, err := config.newSource(true, false, lease.Owner{Lock: &k.mu, Now: k.clock.now, Changed: k.wakeAll}, nil)
	if err != nil {
		return nil, err
	}
	// Adding a key takes the lock on them all, which a client that keeps coming back should not need.
	const linger = time.Second
	k.source, k.keys = source, credit.NewTable[keyWaiters](source, cmp.Or(config.MaxKeys, DefaultMaxKeys), linger)
	if err := source.Join(); err != nil {
		return nil, err
	}
	return k, nil
}

// Allow decides whether one unit of key may pass now, and charges it if so.
func (k *Keyed) Allow(key string) Decision { return k.AllowN(key, 1) }

// AllowN is Allow for n at once. It refuses while others Wait for this key.
func (k *Keyed) AllowN(key string, n int) Decision {
	hash, now := maphash.String(k.seed, key), k.clock.now()
	if set, lock := k.keys.LockIfOpen(hash); set != nil {
		d := decide(set, set, set.Least, n, now)
		lock.Unlock()
		return d
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	state, c := k.find(hash, key, now), limit.InAll(int64(n))
	if state.Shared() {
		now = k.clock.now() // a lease that came while we waited for the lock opens after the first reading
	}
	if state.Waiting == nil && n >= 0 && state.NeedsFetch(c, now) {
		now = state.Fetch(c, now)
		state = k.find(hash, key, now) // the lock was let go
	}
	switch {
	case k.closed:
		return Decision{Limit: state.Capacity(), RetryAfter: Never}
	case state.Waiting != nil && state.Waiting.len > 0:
		return k.refuseBehindWaiters(state, n, now)
	}
	defer state.Open()
	return decide(state.Limits(), &state.Set, state.Capacity(), n, now)
}

func (k *Keyed) find(hash uint64, key string, now instant) *credit.Key[keyWaiters] {
	if state := k.keys.Get(hash); state != nil {
		return state
	}
	return k.keys.Add(hash, nameOf(key), now)
}

func nameOf(key string) credit.Name { return credit.Name{Key: key, Class: key} }

// A balancer is a local set of limits, or a [credit.Set].
type balancer interface {
	Balance(wanted, whole int64, now instant) (room int64, wait, untilWhole time.Duration)
}

// decide charges n to the limits of one key if it fits, and says how they then stand.
func decide(limits algorithm.Limits, set balancer, capacity int64, n int, now instant) Decision {
	due, wanted := Never, int64(n)
	if n >= 0 {
		due = algorithm.Admit(limits, limit.InAll(wanted), algorithm.NoWait, now, now)
	}
	if due <= now || due == Never {
		wanted = 0
	}
	room, wait, untilWhole := set.Balance(wanted, capacity, now)
	switch {
	case due == Never:
		wait = Never
	case due > now:
		wait = max(1, wait)
	}
	return Decision{OK: due <= now, Limit: capacity, Remaining: room, Reset: untilWhole, RetryAfter: wait}
}

// Update replaces the limits of every key that has none of its own, as [Limiter.Update]
// does. Under [Sharing] it acts on the store, and so on every process, those that
// start later included.
func (k *Keyed) Update(limits ...Limit) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	filled := k.settings.Fill(limits)
	if err := k.checkMeasure(filled); err != nil {
		return err
	}
	plan, err := k.source.UpdatePerKey(filled)
	if err != nil {
		return err
	}
	k.settings.Remember(filled)
	k.keys.Update(plan)
	k.wakeAll()
	return nil
}

// UpdateKey gives one key limits of its own, which it keeps until they are changed.
// No limits remove them. They have the algorithm and burst that were chosen for all keys,
// unless they name their own, and take over what was spent as in [Limiter.Update]. Under
// [Sharing] the store has what was spent, but each process must be told of the key's limits.
func (k *Keyed) UpdateKey(key string, limits ...Limit) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	var plan *credit.Plan
	if len(limits) > 0 {
		filled := k.settings.Fill(limits)
		err := k.checkMeasure(filled)
		if err == nil {
			plan, err = k.source.OwnPlan(filled)
		}
		if err != nil {
			return err
		}
	}
	hash := maphash.String(k.seed, key)
	k.keys.UpdateKey(hash, nameOf(key), plan)
	if state := k.keys.Get(hash); state != nil && state.Waiting != nil {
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
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = true
	k.wakeAll()
	k.source.Close()
	return nil
}
