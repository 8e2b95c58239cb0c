package shaper

import (
	"cmp"
	"context"
	"hash/maphash"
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
	clock    *clock
	shards   []keyedShard // a power of two
	textbook bool
	shared   *sharedKeys // nil without a store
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

// Each shard has its own lock, so that goroutines seldom wait for each other.
type keyedShard struct {
	gate  gate
	keys  *fairqueue.Table[struct{}]
	lines map[uint64]*line // for the keys that have been waited on
	pair  algorithm.Pair   // spares a shared decision an allocation
	spare *line            // saves a Wait that passes at once from making one
	_     [64]byte         // keeps the locks in separate cache lines
}

// keyedShards is the number of shards, unless there are too few keys to spread evenly.
const keyedShards = 16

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
	k := &Keyed{seed: maphash.MakeSeed(), clock: newClock(), textbook: config.Textbook}
	rules, classes, err := config.keyRules(config.defaults(false), k.seed)
	if err != nil {
		return nil, err
	}
	most, shards := cmp.Or(config.MaxKeys, DefaultMaxKeys), 1
	if most >= DefaultMaxKeys/4 && config.Sharing.Store == nil {
		// Keys spread by chance. A sixteenth to spare is over five standard deviations.
		most, shards = (most+most/16)/keyedShards, keyedShards
	}
	k.shards = make([]keyedShard, shards)
	for i := range k.shards {
		k.shards[i].init(k.clock, most, keepAtRest/shards)
	}
	for name, rules := range classes {
		k.shardOf(name).keys.AddClass(name, rules)
	}
	now := k.clock.now()
	for i := range k.shards {
		k.shards[i].keys.Update(rules, now)
		k.shards[i].keys.Reset(config.StartEmpty, now)
	}
	if config.Sharing.Store != nil {
		if err := k.share(&config); err != nil {
			return nil, err
		}
	}
	return k, nil
}

func (s *keyedShard) init(c *clock, most, keepAtRest int) {
	s.gate.clock = c
	s.lines = map[uint64]*line{}
	s.keys = fairqueue.NewTable[struct{}](most, keepAtRest)
	s.keys.Forgotten = func(key *fairqueue.Key[struct{}]) { s.dropLine(key.Hash()) }
}

// shardOf goes by the high half of the hash, as a table goes by the low.
func (k *Keyed) shardOf(hash uint64) *keyedShard {
	return &k.shards[int(hash>>33)&(len(k.shards)-1)]
}

// Allow decides whether one unit of key may pass now, and charges it if so.
func (k *Keyed) Allow(key string) Decision { return k.AllowN(key, 1) }

// AllowN is Allow for n at once. It refuses while others Wait for this key.
func (k *Keyed) AllowN(key string, n int) Decision {
	now := k.clock.now()
	hash := maphash.String(k.seed, key)
	if k.shared != nil {
		return k.decideShared(key, hash, n)
	}
	s := k.shardOf(hash)
	s.gate.Lock()
	d := s.decide(hash, n, now)
	s.gate.Unlock()
	return d
}

func (s *keyedShard) decide(hash uint64, n int, now instant) (d Decision) {
	c := limit.InAll(int64(n))
	if s.gate.closed || n < 0 {
		return Decision{RetryAfter: Never}
	}
	set := s.find(hash, now).Set()
	if len(s.lines) > 0 {
		if l := s.lines[hash]; l != nil && l.waiters > 0 && !set.Oversize(c) {
			return Decision{RetryAfter: max(1, l.next(keyLimits{s, hash}, c, now))}
		}
	}
	due := Never
	if !set.Oversize(c) {
		due = algorithm.Admit(set, c, algorithm.Wait, now, now) // Wait, to learn when
	}
	d.OK, d.RetryAfter = due <= now, until(due, now)
	if !d.OK && n == 1 {
		return d // so none remains
	}
	d.Remaining = limit.Least(set.Room(algorithm.NoWait, now, now))
	return d
}

func (s *keyedShard) find(hash uint64, now instant) *fairqueue.Key[struct{}] {
	if key := s.keys.Get(hash); key != nil {
		return key
	}
	return s.keys.Add(hash, hash, now)
}

// Wait is [Limiter.Wait] for one key. Other keys are not held up.
func (k *Keyed) Wait(ctx context.Context, key string, n int) error {
	if k.textbook {
		return errTextbookWaits
	}
	hash := maphash.String(k.seed, key)
	s := k.shardOf(hash)
	s.gate.Lock()
	defer s.gate.Unlock()
	l := s.lines[hash]
	if l == nil {
		l = s.addLine(hash)
	}
	err := l.waitFor(ctx, k.limitsOf(s, key, hash, l), n)
	// A line that has slept stays with its key, to make good a late wake-up.
	if l.due == l.left || s.keys.Get(hash) == nil {
		s.dropLine(hash)
	}
	return err
}

func (s *keyedShard) addLine(hash uint64) *line {
	l := s.spare
	if l == nil {
		l = newLine(&s.gate)
	}
	s.lines[hash], s.spare = l, nil
	return l
}

func (s *keyedShard) dropLine(hash uint64) {
	if l := s.lines[hash]; l != nil && l.waiters == 0 {
		delete(s.lines, hash)
		l.due, l.left = 0, 0
		s.spare = l
	}
}

// Close refuses everything from now on, and ends each Wait with [ErrClosed].
// A Keyed that is not shared and that nobody waits on need not be closed.
func (k *Keyed) Close() error {
	for i := range k.shards {
		s := &k.shards[i]
		s.gate.Lock()
		s.gate.closed = true
		for _, l := range s.lines {
			l.wake()
		}
		if k.shared != nil {
			k.shared.client.Close()
		}
		s.gate.Unlock()
	}
	return nil
}

// keyLimits looks a key up for each question, because it may be forgotten
// while its waiter sleeps.
type keyLimits struct {
	shard *keyedShard
	hash  uint64
}

func (k keyLimits) set() *algorithm.Set { return k.shard.find(k.hash, k.shard.gate.Now()).Set() }

func (k keyLimits) Current() algorithm.Limits  { return k.set() }
func (k keyLimits) Snapshot() algorithm.Limits { return k.set().Clone() }
func (k keyLimits) Estimate() algorithm.Limits { return k.set().Clone() }
func (k keyLimits) Err() error                 { return nil }
