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

// Run is the conformance suite. Each call of create makes a new, empty store,
// and returns a function that opens it as another process would.
func Run(t *testing.T, create func(*testing.T) (open func() store.Store)) {
	for name, test := range map[string]func(*testing.T, func() store.Store){
		"starts empty":                     startsEmpty,
		"keeps any bytes":                  keepsAnyBytes,
		"keeps names apart":                keepsNamesApart,
		"refuses a stale revision":         refusesStaleRevision,
		"judges each request by itself":    judgesEachRequest,
		"forgets a key":                    forgetsAKey,
		"loses no update under contention": losesNoUpdate,
		"gives up when cancelled":          givesUpWhenCancelled,
	} {
		t.Run(name, func(t *testing.T) {
			open := create(t)
			test(t, func() store.Store {
				s := open()
				t.Cleanup(func() { check(t, s.Close()) })
				return s
			})
		})
	}
}

// Swap makes one request, or fails the test.
func Swap(t testing.TB, s store.Store, request store.Request) store.Reply {
	t.Helper()
	replies, _, err := s.Swap(t.Context(), []store.Request{request})
	check(t, err)
	return replies[0]
}

// Get returns a record, or fails the test.
func Get(t testing.TB, s store.Store, name string) store.Reply {
	t.Helper()
	return Swap(t, s, store.Request{Name: name})
}

// Put replaces a record, to be kept for an hour, or fails the test.
func Put(t testing.TB, s store.Store, name string, state []byte) {
	t.Helper()
	if !Swap(t, s, store.Request{Name: name, Revision: Get(t, s, name).Revision, State: state, Keep: time.Hour}).Written {
		t.Fatalf("%q was not written", name)
	}
}

// bothKinds names the main record and a key's, which a store may keep differently.
var bothKinds = []string{store.Main, "key"}

func startsEmpty(t *testing.T, open func() store.Store) {
	before := time.Now().Truncate(time.Microsecond)
	replies, now, err := open().Swap(t.Context(), []store.Request{{Name: store.Main}, {Name: "key", Revision: 7}})
	check(t, err)
	for _, got := range replies {
		if len(got.State) != 0 || got.Revision != 0 || got.Written {
			t.Errorf("a new store holds %+v", got)
		}
	}
	if after := time.Now(); now.Before(before) || now.After(after) {
		t.Errorf("the time is %v, want between %v and %v", now, before, after)
	}
}

func keepsAnyBytes(t *testing.T, open func() store.Store) {
	writer, reader := open(), open()
	largest := bytes.Repeat([]byte("x"), store.MaxState)
	for _, name := range bothKinds {
		for _, state := range [][]byte{[]byte("a"), []byte(" \x00\xff\r\n\n "), largest, {}, []byte("b")} {
			Put(t, writer, name, state)
			if got := Get(t, reader, name).State; !bytes.Equal(got, state) {
				t.Errorf("read %.20q (%d bytes), want %.20q (%d bytes)", got, len(got), state, len(state))
			}
		}
	}
}

func keepsNamesApart(t *testing.T, open func() store.Store) {
	names := []string{store.Main, "/", "..", "../x", "a b", "a+b", "a%20b", "a\nb", "\x00\xff", "{a}", "*", ":", "throttle:"}
	writer, reader := open(), open()
	for _, name := range names {
		Put(t, writer, name, []byte("of "+name))
	}
	for _, name := range names {
		if got := Get(t, reader, name).State; string(got) != "of "+name {
			t.Errorf("%q holds %q", name, got)
		}
	}
}

func refusesStaleRevision(t *testing.T, open func() store.Store) {
	slow, quick := open(), open()
	for _, name := range bothKinds {
		for range 3 {
			stale := Get(t, slow, name).Revision
			Put(t, quick, name, []byte("same")) // equal bytes are still another revision
			got := Swap(t, slow, store.Request{Name: name, Revision: stale, State: []byte("stale"), Keep: time.Hour})
			if got.Written || got.Revision == stale || string(got.State) != "same" {
				t.Errorf("a write at a stale revision got %+v", got)
			}
		}
	}
}

func judgesEachRequest(t *testing.T, open func() store.Store) {
	const many = 1500
	s := open()
	Put(t, open(), "700", []byte("theirs"))
	var requests []store.Request
	for i := range many {
		requests = append(requests, store.Request{Name: strconv.Itoa(i), State: []byte("ours"), Keep: time.Hour})
	}
	replies, _, err := s.Swap(t.Context(), requests)
	check(t, err)
	for i, got := range replies {
		if got.Written == (i == 700) {
			t.Errorf("request %d got %+v", i, got)
		}
		requests[i] = store.Request{Name: requests[i].Name, Revision: got.Revision}
	}
	replies, _, err = open().Swap(t.Context(), requests)
	check(t, err)
	for i, got := range replies {
		if got.Revision != requests[i].Revision || got.Written || got.State != nil {
			t.Errorf("reading %d at its revision got %+v", i, got)
		}
	}
}

func forgetsAKey(t *testing.T, open func() store.Store) {
	s := open()
	first := Swap(t, s, store.Request{Name: "key", State: []byte("brief"), Keep: time.Millisecond})
	await(t, "the key to expire", func() bool { return Get(t, s, "key").Revision == 0 })
	again := store.Request{Name: "key", Revision: first.Revision, State: []byte("back"), Keep: time.Hour, MustExist: true}
	if !s.Durable() {
		if got := Swap(t, s, again); got.Written || got.Revision != 0 {
			t.Errorf("a write to an absent record that must exist got %+v", got)
		}
	}
	if again.MustExist = false; !Swap(t, s, again).Written {
		t.Error("an absent record refused a write")
	}
}

func losesNoUpdate(t *testing.T, open func() store.Store) {
	const writers, each = 8, 40
	Put(t, open(), "count", []byte("0"))
	var group sync.WaitGroup
	for range writers {
		s := open()
		group.Go(func() {
			if err := increment(t.Context(), s, each); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if got := string(Get(t, open(), "count").State); got != strconv.Itoa(writers*each) {
		t.Errorf("counted to %s, want %d", got, writers*each)
	}
}

func increment(ctx context.Context, s store.Store, times int) error {
	request := store.Request{Name: "count", Keep: time.Hour}
	for count := 0; times > 0; {
		replies, _, err := s.Swap(ctx, []store.Request{request})
		if err != nil {
			return err
		}
		if replies[0].Written {
			count++
			times--
		} else if count, err = strconv.Atoi(string(replies[0].State)); err != nil {
			return err
		}
		request.Revision = replies[0].Revision
		request.State = []byte(strconv.Itoa(count + 1))
	}
	return nil
}

func givesUpWhenCancelled(t *testing.T, open func() store.Store) {
	s := open()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := s.Swap(ctx, []store.Request{{State: []byte("late"), Keep: time.Hour}}); err == nil {
		t.Error("a cancelled write succeeded")
	}
	if got := Get(t, s, store.Main).State; len(got) != 0 {
		t.Errorf("a cancelled write stored %q", got)
	}
}
