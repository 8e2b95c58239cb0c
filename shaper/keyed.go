package shaper

import (
	"cmp"
	"context"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A Keyed is a [Limiter] for each key, such as a client's address or API token.
// It is safe for concurrent use.
//
// A key at rest is forgotten when a new one needs the room, so memory follows
// the keys that are busy, and no goroutine has to sweep. Only a 64-bit hash of
// each key is kept. Past [Config.MaxKeys] busy keys, newcomers share one limit.
type Keyed struct {
	seed     maphash.Seed
	textbook bool
	shared   *sharedKeys // nil without a store
	keys     *fairqueue.Table[struct{}]
	direct   atomic.Bool // a key's own lock is enough to judge it: there is no store, and no Close yet

	gate  gate             // guards the table and the rest
	lines map[uint64]*line // for the keys that have been waited on
	pair  algorithm.Pair   // spares a shared decision an allocation
	spare *line            // saves a Wait that passes at once from making one
}

// A Decision is the answer of a [Keyed] for one key.
type Decision struct {
	// OK says that the request may pass, and has been charged.
	OK bool
	// Remaining is how much more fits now.
	Remaining int64
	// RetryAfter is 0 if OK, and otherwise how long until the same request would
	// pass. It is [Never] if it is too large ever to pass, and after Close.
	RetryAfter time.Duration
}

// keyLinger is how long a key is kept at rest. Forgetting a key and adding it
// again takes the lock on all keys, which a client that keeps coming back should
// not need.
const keyLinger = time.Second

// NewKeyed returns a Keyed that gives each key limit. It takes the options of [NewLimiter].
func NewKeyed(limit Limit, options ...Option) (*Keyed, error) {
	config, err := configure(limit, options)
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
	k := &Keyed{seed: maphash.MakeSeed(), textbook: config.Textbook, lines: map[uint64]*line{}}
	k.gate.clock = newClock()
	k.keys = fairqueue.NewTable[struct{}](cmp.Or(config.MaxKeys, DefaultMaxKeys), keyLinger)
	k.keys.Forgotten = func(key *fairqueue.Key[struct{}]) { k.dropLine(key.Hash()) }
	if err := setKeyLimits(k.keys, &config, config.defaults(false), k.seed, k.gate.Now()); err != nil {
		return nil, err
	}
	k.direct.Store(config.Sharing.Store == nil)
	if config.Sharing.Store != nil {
		if err := k.share(&config); err != nil {
			return nil, err
		}
	}
	return k, nil
}

// Allow decides whether one unit of key may pass now, and charges it if so.
func (k *Keyed) Allow(key string) Decision { return k.AllowN(key, 1) }

// AllowN is Allow for n at once. It refuses while others Wait for this key.
func (k *Keyed) AllowN(key string, n int) Decision {
	hash := maphash.String(k.seed, key)
	now := k.gate.Now()
	if locked := k.lockKey(hash); locked != nil {
		d := decide(locked.Set(), n, now)
		locked.Unlock()
		return d
	}
	k.gate.Lock()
	defer k.gate.Unlock()
	if k.shared != nil {
		return k.decideShared(key, hash, n)
	}
	return k.decideLocal(hash, n, now)
}

// lockKey locks one key and no other, so that callers do not wait for each
// other. It returns nil if the decision needs the gate.
func (k *Keyed) lockKey(hash uint64) *fairqueue.Key[struct{}] {
	if !k.direct.Load() {
		return nil
	}
	return k.keys.Lock(hash)
}

// decideLocal is for a key that may be new, or waited on. The gate is locked.
func (k *Keyed) decideLocal(hash uint64, n int, now instant) Decision {
	if k.gate.closed {
		return Decision{RetryAfter: Never}
	}
	if l := k.lines[hash]; l != nil && l.waiters > 0 && n >= 0 {
		if limits, c := (keyLimits{k, hash}), limit.InAll(int64(n)); !limits.set().Oversize(c) {
			return Decision{RetryAfter: max(1, l.next(limits, c, now))}
		}
	}
	key := k.find(hash, now)
	key.Lock()
	defer key.Unlock()
	return decide(key.Set(), n, now)
}

// decide judges n by the limits of one key.
func decide(set *algorithm.Set, n int, now instant) (d Decision) {
	if n < 0 {
		return Decision{RetryAfter: Never}
	}
	c, due := limit.InAll(int64(n)), Never
	if !set.Oversize(c) {
		due = algorithm.Admit(set, c, algorithm.Wait, now, now) // Wait, to learn when
	}
	d.OK = due <= now
	d.RetryAfter = until(due, now)
	if !d.OK && n == 1 {
		return d // so none remains
	}
	d.Remaining = limit.Least(set.Room(algorithm.NoWait, now, now))
	return d
}

func (k *Keyed) find(hash uint64, now instant) *fairqueue.Key[struct{}] {
	if key := k.keys.Get(hash); key != nil {
		return key
	}
	return k.keys.Add(hash, hash, now)
}

// Wait is [Limiter.Wait] for one key. Other keys are not held up.
func (k *Keyed) Wait(ctx context.Context, key string, n int) error {
	if k.textbook {
		return errTextbookWaits
	}
	hash := maphash.String(k.seed, key)
	if ctx.Err() == nil && k.passesDirectly(hash, n) {
		return nil
	}
	k.gate.Lock()
	defer k.gate.Unlock()
	l := k.lines[hash]
	if l == nil {
		l = k.addLine(hash)
	}
	err := l.waitFor(ctx, k.limitsOf(key, hash, l), n)
	// A line that has slept stays with its key, to make good a late wake-up.
	if entry := k.keys.Get(hash); entry == nil {
		k.dropLine(hash)
	} else if l.due == l.left && l.waiters == 0 {
		k.dropLine(hash)
		entry.Reserve(false)
	}
	return err
}

func (k *Keyed) passesDirectly(hash uint64, n int) bool {
	locked := k.lockKey(hash)
	if locked == nil {
		return false
	}
	defer locked.Unlock()
	return decide(locked.Set(), n, k.gate.Now()).OK
}

func (k *Keyed) addLine(hash uint64) *line {
	l := k.spare
	if l == nil {
		l = newLine(&k.gate)
	}
	k.lines[hash], k.spare = l, nil
	return l
}

func (k *Keyed) dropLine(hash uint64) {
	if l := k.lines[hash]; l != nil && l.waiters == 0 {
		delete(k.lines, hash)
		l.due, l.left = 0, 0
		k.spare = l
	}
}

func (k *Keyed) wakeLines() {
	for _, l := range k.lines {
		l.wake()
	}
}

// Close refuses everything from now on, and ends each Wait with [ErrClosed].
// A Keyed that is not shared and that nobody waits on need not be closed.
func (k *Keyed) Close() error {
	k.gate.Lock()
	defer k.gate.Unlock()
	k.gate.closed = true
	k.direct.Store(false)
	k.wakeLines()
	if k.shared != nil {
		k.shared.client.Close()
	}
	return nil
}

// keyLimits is what the line of a key waits for. It looks the key up for each
// question, because it may be forgotten while its waiter sleeps.
type keyLimits struct {
	keyed *Keyed
	hash  uint64
}

// set reserves the key, so that every caller goes through the gate and finds the line.
func (k keyLimits) set() *algorithm.Set {
	key := k.keyed.find(k.hash, k.keyed.gate.Now())
	key.Reserve(true)
	return key.Set()
}

func (k keyLimits) Current() algorithm.Limits  { return k.set() }
func (k keyLimits) Snapshot() algorithm.Limits { return k.set().Clone() }
func (k keyLimits) Estimate() algorithm.Limits { return k.set().Clone() }
func (k keyLimits) Err() error                 { return nil }
