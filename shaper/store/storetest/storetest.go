// Package storetest checks that a [store.Store] keeps its contract, and starts
// Redis servers for tests.
package storetest

import (
	"bytes"
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper/store"
)

// Run is the conformance suite. Each call of create makes a new, empty place
// for a state, and returns a function that opens it as another process would.
func Run(t *testing.T, create func(*testing.T) (open func() store.Store)) {
	for name, check := range map[string]func(*testing.T, func() store.Store){
		"starts empty":                     startsEmpty,
		"keeps any bytes":                  keepsAnyBytes,
		"refuses a stale revision":         refusesStaleRevision,
		"loses no update under contention": losesNoUpdate,
		"gives up when cancelled":          givesUpWhenCancelled,
	} {
		t.Run(name, func(t *testing.T) {
			open := create(t)
			check(t, func() store.Store {
				s := open()
				t.Cleanup(func() {
					if err := s.Close(); err != nil {
						t.Error(err)
					}
				})
				return s
			})
		})
	}
}

// Load returns what s holds, or fails the test.
func Load(t testing.TB, s store.Store) store.Snapshot {
	t.Helper()
	snapshot, err := s.Load(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

// Put replaces what s holds, to be kept for an hour, or fails the test.
func Put(t testing.TB, s store.Store, state []byte) {
	t.Helper()
	if swapped, err := s.Swap(t.Context(), Load(t, s).Revision, state, time.Hour); !swapped || err != nil {
		t.Fatalf("Swap = %v, %v", swapped, err)
	}
}

func startsEmpty(t *testing.T, open func() store.Store) {
	before := time.Now().Truncate(time.Microsecond)
	got := Load(t, open())
	if len(got.State) != 0 || got.Revision != 0 {
		t.Errorf("a new store holds %q at revision %d", got.State, got.Revision)
	}
	if after := time.Now(); got.Now.Before(before) || got.Now.After(after) {
		t.Errorf("the time is %v, want between %v and %v", got.Now, before, after)
	}
}

func keepsAnyBytes(t *testing.T, open func() store.Store) {
	writer, reader := open(), open()
	largest := bytes.Repeat([]byte("x"), store.MaxState)
	for _, state := range [][]byte{[]byte("a"), []byte(" \x00\xff\r\n\n "), largest[9:], largest, {}, []byte("b")} {
		Put(t, writer, state)
		if got := Load(t, reader).State; !bytes.Equal(got, state) {
			t.Errorf("loaded %.20q (%d bytes), want %.20q (%d bytes)", got, len(got), state, len(state))
		}
	}
}

func refusesStaleRevision(t *testing.T, open func() store.Store) {
	slow, quick := open(), open()
	for range 3 {
		stale := Load(t, slow).Revision
		Put(t, quick, []byte("same")) // equal bytes are still another revision
		if swapped, err := slow.Swap(t.Context(), stale, []byte("stale"), time.Hour); swapped || err != nil {
			t.Errorf("Swap at a stale revision = %v, %v", swapped, err)
		}
		if got := Load(t, slow).State; string(got) != "same" {
			t.Errorf("loaded %q after a refused swap", got)
		}
	}
}

func losesNoUpdate(t *testing.T, open func() store.Store) {
	const writers, each = 8, 40
	Put(t, open(), []byte("0"))
	var group sync.WaitGroup
	for range writers {
		s := open()
		group.Go(func() {
			for done := 0; done < each; {
				swapped, err := increment(t.Context(), s)
				if err != nil {
					t.Error(err)
					return
				}
				if swapped {
					done++
				}
			}
		})
	}
	group.Wait()
	if got := string(Load(t, open()).State); got != strconv.Itoa(writers*each) {
		t.Errorf("counted to %s, want %d", got, writers*each)
	}
}

func increment(ctx context.Context, s store.Store) (bool, error) {
	seen, err := s.Load(ctx)
	if err != nil {
		return false, err
	}
	n, err := strconv.Atoi(string(seen.State))
	if err != nil {
		return false, err
	}
	return s.Swap(ctx, seen.Revision, []byte(strconv.Itoa(n+1)), time.Hour)
}

func givesUpWhenCancelled(t *testing.T, open func() store.Store) {
	s := open()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if swapped, err := s.Swap(ctx, 0, []byte("late"), time.Hour); swapped || err == nil {
		t.Errorf("Swap after cancelling = %v, %v", swapped, err)
	}
	if got := Load(t, s).State; len(got) != 0 {
		t.Errorf("a cancelled swap stored %q", got)
	}
}
