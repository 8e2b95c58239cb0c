package shaper

import (
	"cmp"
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
// A key at rest is forgotten when a new one needs the room, so no goroutine
// has to sweep. Memory grows with the most keys in use at once, by about 165 bytes
// each, as only a 64-bit hash of a key is kept. Past [Config.MaxKeys] busy keys,
// newcomers share one limit.
type Keyed struct {
	seed        maphash.Seed
	textbook    bool
	shared      *sharedKeys // nil without a store
	keys        *fairqueue.Table[struct{}]
	perKeyLocks atomic.Bool // a key's own lock is enough to judge it: there is no store, and no Close yet

	gate            gate                // guards the table and the rest
	lines           map[uint64]*keyLine // for the keys that have been waited on
	linesAfterSweep int
	pair            algorithm.Pair // spares a shared decision an allocation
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
	k := &Keyed{seed: maphash.MakeSeed(), textbook: config.Textbook, lines: map[uint64]*keyLine{}}
	k.gate.clock = newClock()
	k.keys = fairqueue.NewTable[struct{}](cmp.Or(config.MaxKeys, DefaultMaxKeys), keyLinger)
	if err := setKeyLimits(k.keys, &config, config.defaults(false), k.seed, k.gate.Now()); err != nil {
		return nil, err
	}
	k.perKeyLocks.Store(config.Sharing.Store == nil)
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
	if locked := k.lockIfKnown(hash); locked != nil {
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

// lockIfKnown locks one key and no other, so that callers do not wait for each
// other. It returns nil if the decision needs the gate.
func (k *Keyed) lockIfKnown(hash uint64) *fairqueue.Key[struct{}] {
	if !k.perKeyLocks.Load() {
		return nil
	}
	return k.keys.LockIfKnown(hash)
}

// decideLocal is for a key that may be new, or waited on. The gate is locked.
func (k *Keyed) decideLocal(hash uint64, n int, now instant) Decision {
	if k.gate.closed {
		return Decision{RetryAfter: Never}
	}
	if l := k.waitedOn(hash); l != nil && n >= 0 {
		if limits, c := (keyLimits{k, hash}), limit.InAll(int64(n)); !limits.set().Oversize(c) {
			return Decision{RetryAfter: max(1, l.next(limits, c, now))}
		}
	}
	k.dropLineIfIdle(hash, now)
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
		return d // one did not fit, so Remaining is 0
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

// Close refuses everything from now on, and ends each Wait with [ErrClosed].
// A Keyed that is not shared and that nobody waits on need not be closed.
func (k *Keyed) Close() error {
	k.gate.Lock()
	defer k.gate.Unlock()
	k.gate.closed = true
	k.perKeyLocks.Store(false)
	k.wakeLines()
	if k.shared != nil {
		k.shared.client.Close()
	}
	return nil
}
