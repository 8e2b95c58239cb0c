package shaper_test

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper/store"
	"github.com/throttle/throttle/shaper/store/storetest"
)

// memory is a store on the fake clock, whose distance, clock and health a test sets.
type memory struct {
	mu        sync.Mutex
	records   map[string]memoryRecord
	swaps     uint64 // writes of a record
	calls     int    // round trips
	keyCalls  int    // round trips that name a key
	roundTrip time.Duration
	ahead     time.Duration // of the test's clock
	down      bool
	hung      bool
	readOnly  bool
}

type memoryRecord struct {
	state    []byte
	revision uint64
	expires  time.Time
}

var errDown = errors.New("the store is down")

func TestTheTestStoreConforms(t *testing.T) {
	storetest.Run(t, func(*testing.T) func() store.Store {
		m := new(memory)
		return func() store.Store { return m }
	})
}

func (m *memory) with(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *memory) flush()   { m.with(func() { m.records = nil }) }
func (m *memory) recover() { m.with(func() { m.down, m.hung = false, false }) }

// crash loses everything, as a Redis that saves nothing does.
func (m *memory) crash() { m.with(func() { m.down, m.records = true, nil }) }

// during returns how many round trips do causes, and how many of those name a key.
func (m *memory) during(do func()) (calls, keyCalls int) {
	m.with(func() { m.calls, m.keyCalls = 0, 0 })
	do()
	m.with(func() { calls, keyCalls = m.calls, m.keyCalls })
	return calls, keyCalls
}

// size is how many records have not expired.
func (m *memory) size() (n int) {
	m.with(func() {
		for _, r := range m.records {
			if !time.Now().Add(m.ahead).After(r.expires) {
				n++
			}
		}
	})
	return n
}

func (m *memory) Swap(ctx context.Context, requests []store.Request) ([]store.Reply, time.Time, error) {
	var hung bool
	if m.with(func() { hung = m.hung }); hung {
		<-ctx.Done()
	}
	time.Sleep(m.roundTrip / 2)
	defer time.Sleep(m.roundTrip / 2)
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now().Add(m.ahead)
	m.calls++
	if requests[len(requests)-1].Name != store.Main {
		m.keyCalls++
	}
	if ctx.Err() != nil {
		return nil, now, ctx.Err()
	}
	replies := make([]store.Reply, len(requests))
	for i, r := range requests {
		if m.down || m.readOnly && r.State != nil {
			return nil, now, errDown
		}
		replies[i] = m.swap(r, now)
	}
	return replies, now, nil
}

func (m *memory) swap(r store.Request, now time.Time) store.Reply {
	held := m.records[r.Name]
	if now.After(held.expires) {
		held = memoryRecord{}
	}
	switch {
	case held.revision != 0 && held.revision != r.Revision:
		return store.Reply{Revision: held.revision, State: held.state}
	case r.State == nil || r.MustExist && held.revision == 0:
		return store.Reply{Revision: held.revision}
	case m.records == nil:
		m.records = map[string]memoryRecord{}
	}
	m.swaps++
	m.records[r.Name] = memoryRecord{bytes.Clone(r.State), m.swaps, now.Add(r.Keep)}
	return store.Reply{Revision: m.swaps, Written: true}
}

func (m *memory) Durable() bool  { return false }
func (m *memory) Close() error   { return nil }
func (m *memory) String() string { return "memory" }
