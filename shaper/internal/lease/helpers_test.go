package lease

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
	"github.com/throttle/throttle/shaper/store"
)

const ms = time.Millisecond

var errDown = errors.New("the store is down")

// A fakeStore is a store on the fake clock, whose faults a test sets.
type fakeStore struct {
	mu        sync.Mutex
	records   map[string]store.Reply
	revision  uint64
	random    *rand.Rand
	trips     int
	roundTrip time.Duration
	jitter    time.Duration // the most that is added to a round trip
	silent    bool
	dead      []string // the records whose shard is down
	lose      int      // how many writes are to succeed with no reply
	reject    int      // how many writes are to fail
	resends   bool     // a write whose reply is lost is sent again, with no error
	afterLoss func()   // runs between a write and the error for its lost reply

	pausedUntil time.Time // it answers nothing sooner
}

func newStore() *fakeStore {
	return &fakeStore{records: map[string]store.Reply{}, random: rand.New(rand.NewPCG(1, 2)), roundTrip: ms / 5}
}

func (f *fakeStore) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeStore) latestRevision() (revision uint64) {
	f.with(func() { revision = f.revision })
	return revision
}

func (f *fakeStore) Swap(ctx context.Context, requests []store.Request) ([]store.Reply, time.Time, error) {
	var delay time.Duration
	f.with(func() {
		delay = max(0, time.Until(f.pausedUntil)) + f.roundTrip + time.Duration(f.random.Int64N(int64(f.jitter)+1))
		if f.silent {
			delay = time.Hour
		}
	})
	select {
	case <-time.After(delay):
	case <-ctx.Done():
		return nil, time.Time{}, ctx.Err()
	}
	replies, lost, err := f.swap(requests)
	if lost && f.afterLoss != nil {
		f.afterLoss()
	}
	if lost && f.resends {
		replies, _, err = f.swap(requests)
	}
	return replies, time.Now(), err
}

func (f *fakeStore) swap(requests []store.Request) (replies []store.Reply, lost bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trips++
	for _, r := range requests {
		held := f.records[r.Name]
		switch {
		case slices.Contains(f.dead, r.Name):
			err = errDown
		case held.Revision != 0 && held.Revision != r.Revision:
			replies = append(replies, held)
		case r.State == nil || r.MustExist && held.Revision == 0:
			replies = append(replies, store.Reply{Revision: held.Revision})
		case f.reject > 0:
			f.reject--
			err = errDown
		default:
			f.revision++
			f.records[r.Name] = store.Reply{Revision: f.revision, State: bytes.Clone(r.State)}
			replies = append(replies, store.Reply{Revision: f.revision, Written: true})
			lost = f.lose > 0
		}
	}
	if lost {
		f.lose--
		err = errDown
	}
	return replies, lost, err
}

func (f *fakeStore) Durable() bool  { return false }
func (f *fakeStore) Close() error   { return nil }
func (f *fakeStore) String() string { return "fake" }

func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { time.Sleep(time.Minute) }) // for round trips that nobody waits for
			test(t)
		})
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func between[N ~int | ~int64](t *testing.T, what string, got, least, most N) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s = %v, want %v to %v", what, got, least, most)
	}
}

func clock() instant { return algorithm.InstantOf(time.Now()) }

func propose(texts ...string) *Proposal {
	var list limit.List
	for _, text := range texts {
		list = append(list, must(limit.Parse(text)))
	}
	return must(Propose(list, func(list limit.List) (limit.List, error) { return limit.Resolve(list, false, false) }))
}

// A process is a Client with the least of an owner.
type process struct {
	sync.Mutex
	*Client
	t       *testing.T
	late    time.Duration // how long it oversleeps
	due     instant
	notices []error
	woken   chan struct{}
}

func newProcess(t *testing.T, config Config) *process {
	p := &process{t: t, woken: make(chan struct{}, 1)}
	config.Notify = func(err error) { p.locked(func() { p.notices = append(p.notices, err) }) }
	p.Client = NewClient(config, Owner{Lock: p, Now: clock, Changed: p.wake})
	t.Cleanup(p.exit)
	return p
}

// joined returns a process that has joined the store.
func joined(t *testing.T, config Config) *process {
	p := newProcess(t, config)
	p.locked(func() { equal(t, "Join", p.Main().Join(), nil) })
	return p
}

func sharing(t *testing.T, s store.Store, texts ...string) *process {
	return joined(t, Config{Store: s, Limits: propose(texts...)})
}

func sharingKeys(t *testing.T, s store.Store, texts ...string) *process {
	return joined(t, Config{Store: s, KeyLimits: propose(texts...)})
}

func (p *process) locked(do func()) {
	p.Lock()
	defer p.Unlock()
	do()
}

func (p *process) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

func (p *process) exit() { p.locked(func() { p.Close(context.Background()) }) }

func (p *process) key(name string, own *Proposal) (s *Set) {
	p.locked(func() { s = p.Key(name, own) })
	return s
}

func (p *process) noticeCount() (n int) {
	p.locked(func() { n = len(p.notices) })
	return n
}

// allow charges n to s if that fits now.
func (p *process) allow(s *Set, n int64) (ok bool) {
	p.locked(func() {
		c := limit.InAll(n)
		now := s.Fetch(p.t.Context(), c, clock())
		ok = algorithm.Admit(s, c, algorithm.NoWait, now, now) <= now
	})
	return ok
}

// spend offers so many units, one by one, and returns how many passed.
func (p *process) spend(s *Set, offered int) (passed int) {
	for range offered {
		if p.allow(s, 1) {
			passed++
		}
	}
	return passed
}

// wait charges n to s once that fits, and reports false if ctx ends first.
func (p *process) wait(ctx context.Context, s *Set, n int64) bool {
	for ctx.Err() == nil {
		var wait time.Duration
		p.locked(func() {
			s.Wake = p.wake
			now := clock()
			// As a real owner does, it makes good a late wake-up.
			p.due = algorithm.Admit(s, limit.InAll(n), algorithm.Wait, max(min(p.due, now), now-algorithm.CatchUp), now)
			wait = p.due - now
		})
		if wait <= 0 {
			return true
		}
		select {
		case <-time.After(wait + p.late):
		case <-p.woken:
		case <-ctx.Done():
		}
	}
	return false
}

// remaining is what a newcomer finds left of the main ledger.
func remaining(t *testing.T, s store.Store) (n int64) {
	p := newProcess(t, Config{Store: s, Limits: propose()})
	defer p.exit()
	p.locked(func() {
		equal(t, "Reread", p.Main().Reread(t.Context()), nil)
		n = p.Main().Quota(limit.InAll(1)).Remaining.Units
	})
	return n
}
