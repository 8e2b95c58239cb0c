package shaper_test

import (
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
	state     []byte
	revision  uint64
	swaps     uint64
	expires   time.Time
	roundTrip time.Duration
	ahead     time.Duration // of the test's clock
	down      bool
	hung      bool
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

// crash loses everything, as a Redis that saves nothing does.
func (m *memory) crash()   { m.with(func() { m.down, m.state, m.revision = true, nil, 0 }) }
func (m *memory) recover() { m.with(func() { m.down, m.hung = false, false }) }

func (m *memory) call(ctx context.Context, serve func()) (err error) {
	var hung bool
	if m.with(func() { hung = m.hung }); hung {
		<-ctx.Done()
	}
	time.Sleep(m.roundTrip / 2)
	defer time.Sleep(m.roundTrip / 2)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case m.down:
		return errDown
	case time.Now().Add(m.ahead).After(m.expires):
		m.state, m.revision = nil, 0
	}
	serve()
	return nil
}

func (m *memory) Load(ctx context.Context) (s store.Snapshot, err error) {
	err = m.call(ctx, func() { s = store.Snapshot{State: m.state, Revision: m.revision, Now: time.Now().Add(m.ahead)} })
	return s, err
}

func (m *memory) Swap(ctx context.Context, revision uint64, state []byte, keep time.Duration) (swapped bool, err error) {
	err = m.call(ctx, func() {
		if swapped = revision == m.revision; swapped {
			m.swaps++
			m.state, m.revision, m.expires = state, m.swaps, time.Now().Add(m.ahead).Add(keep)
		}
	})
	return swapped, err
}

func (m *memory) Close() error   { return nil }
func (m *memory) String() string { return "memory" }
