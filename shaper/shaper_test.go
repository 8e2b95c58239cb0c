package shaper_test

import (
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

func shows[T any](t *testing.T, what string, got T, want string) {
	t.Helper()
	equal(t, what, fmt.Sprint(got), want)
}

func TestPolicingGivesReasons(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("2/s", "100B/s"), CallerClock: true}, passUrgent)
	r.send(1, packet{size: 101})
	r.send(3, packet{size: 10})
	r.send(1, packet{size: 500, urgent: true})
	r.Pause()
	r.send(1, packet{})
	equal(t, "error", r.Close(), nil)
	r.send(1, packet{})
	shows(t, "forwarded", ids(r.forwarded), "[1 2 4]")
	stats := r.Stats()
	shows(t, "reasons", stats.DroppedBy, "map[closed:1 oversize:1 paused:1 rate:1]")
	shows(t, "account", []shaper.Cost{stats.Received, stats.Forwarded, stats.Dropped, stats.Queued}, "[{7 631 0} {3 520 0} {4 111 0} {0 0 0}]")
}

func TestCallersCanAddToTheAccount(t *testing.T) {
	r := newDrivenRig(shaper.Config{Limits: limits("unlimited")}, driver.Options[packet]{})
	r.send(2, packet{size: 10})
	shows(t, "queued until confirmed", r.driver.Stats().Queued, "{2 20 0}")
	r.driver.Sent(shaper.Cost{Units: 1, Bytes: 10})
	r.driver.Lost(shaper.Cost{Units: 1, Bytes: 10}, "send")
	r.driver.Discard(packet{id: 9}, "junk")
	shows(t, "dropped", ids(r.dropped), "[9]")
	shows(t, "reasons", r.driver.Stats().DroppedBy, "map[junk:1 send:1]")
	shows(t, "forwarded", r.driver.Stats().Forwarded, "{1 10 0}")
}

func TestBlockingPacesItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(shaper.Config{Limits: limits("10/s", "3/min"), Block: true})
		r.send(5, packet{})
		shows(t, "times", times(r.forwarded), "[0s 100ms 200ms 1m0.2s 1m0.3s]")
	})
}

func TestCloseReturnsABlockedCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(shaper.Config{Limits: limits("1/h"), Block: true})
		time.AfterFunc(time.Second, func() {
			equal(t, "queued", r.Stats().Queued.Units, 1)
			_ = r.Close()
		})
		r.send(2, packet{})
		shows(t, "reasons", r.Stats().DroppedBy, "map[closed:1]")
	})
}

func TestPauseHoldsAndResumeDoesNotBurst(t *testing.T) {
	for _, config := range []shaper.Config{{Block: true}, {Queue: shaper.Cost{Units: 10}}} {
		synctest.Test(t, func(t *testing.T) {
			config.Limits = limits("100/s")
			r := newRig(config)
			r.Pause()
			time.AfterFunc(time.Second, r.Resume)
			r.send(3, packet{})
			equal(t, "error", r.Drain(t.Context()), nil)
			shows(t, "times", times(r.forwarded), "[1s 1.01s 1.02s]")
		})
	}
}

func TestCallbacksMayCallTheShaper(t *testing.T) {
	for _, options := range [][]shaper.Option{nil, {shaper.Block()}, {shaper.Queue(5)}} {
		synctest.Test(t, func(t *testing.T) {
			var s *shaper.Shaper[int]
			var seen []int
			s = must(shaper.NewTokenBucket(9, time.Second, func(n int) {
				if seen = append(seen, n); n < 3 && s.Remaining() > 0 {
					s.Handle(n + 1)
				} else {
					_ = s.Close()
				}
			}, nil, options...))
			s.Handle(1)
			equal(t, "error", s.Drain(t.Context()), nil)
			shows(t, "seen", seen, "[1 2 3]")
		})
	}
}

// stallOnce makes the first Flush take ten seconds, and dates units by their Flush.
func stallOnce(written *[]outcome) hookChange {
	start, pending := time.Now(), 0
	return func(h *shaper.Hooks[packet]) {
		h.Forward = func(packet) { pending++ }
		h.Flush = func() {
			if len(*written) == 0 {
				time.Sleep(10 * time.Second)
			}
			for ; pending > 0; pending-- {
				*written = append(*written, outcome{at: time.Since(start)})
			}
		}
	}
}

func TestStalledOutputEarnsNoSecondBurst(t *testing.T) {
	for _, a := range []string{"token", "rolling", "fixed", "sliding"} {
		for i, config := range []shaper.Config{{}, {Queue: shaper.Cost{Units: 500}}, {Queue: shaper.Cost{Units: 500}}} {
			for _, keys := range []hookChange{byKey, passUrgent} {
				synctest.Test(t, func(t *testing.T) {
					var written []outcome
					config.Limits = limits("100/s," + a)
					r := newDrivenRig(config, driver.Options[packet]{Async: i == 2}, keys, stallOnce(&written))
					r.HandleBatch(make([]packet, 150))
					synctest.Wait()
					r.HandleBatch(make([]packet, 150))
					equal(t, "error", r.Drain(t.Context()), nil)
					equal(t, fmt.Sprintf("%s, %+v: most in 1 ms", a, config), mostWithin(written, ms), 100)
				})
			}
		}
	}
}

func TestAsyncFreesItsCallerFromAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var written []outcome
		start := time.Now()
		r := newDrivenRig(shaper.Config{Limits: limits("1000/s"), Queue: shaper.Cost{Units: 5}}, driver.Options[packet]{Async: true}, stallOnce(&written))
		for range 100 {
			r.send(1, packet{})
			time.Sleep(20 * ms)
		}
		equal(t, "time spent", time.Since(start), 2030*ms) // once, until the stall was 50 ms old
		equal(t, "error", r.Drain(t.Context()), nil)
		equal(t, "written", len(written), 1+5)
		equal(t, "dropped", len(r.dropped), 94)
	})
}

func TestConcurrentCallersKeepEachKeysOrder(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("200000/s,burst=5"), Total: limits("500000/s"), Block: true}, byKey)
	var callers sync.WaitGroup
	for key := range 4 {
		callers.Go(func() {
			for id := range 2000 {
				r.Handle(packet{id: id, key: strconv.Itoa(key)})
			}
		})
	}
	callers.Wait()
	equal(t, "error", r.Drain(t.Context()), nil)
	equal(t, "forwarded", len(r.forwarded), 8000)
	next := map[string]int{}
	for _, o := range r.forwarded {
		if o.id != next[o.key] {
			t.Fatalf("key %s: unit %d came in place of %d", o.key, o.id, next[o.key])
		}
		next[o.key]++
	}
}

func TestBulkRestedKeysAreForgottenAndBusyOnesKept(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("1/s"), CallerClock: true}, byKey)
	for i := range 100_000 {
		r.advance(time.Duration(i) * ms)
		r.send(1, packet{key: strconv.Itoa(i)})
		r.send(1, packet{key: "busy"})
	}
	equal(t, "forwarded for the busy key", len(ofKey(r.forwarded, "busy")), 100)
	equal(t, "forwarded in all", len(r.forwarded), 100_100)
	equal(t, "keys level off", r.Stats().Keys < 5000, true)
}

func TestKeysBeyondMaxKeysShareALimit(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("1/s"), MaxKeys: 2, CallerClock: true}, byKey)
	for _, at := range []time.Duration{0, time.Second} {
		r.advance(at)
		for key := range 4 {
			r.send(1, packet{key: fmt.Sprint(at, key)})
		}
	}
	shows(t, "forwarded", ids(r.forwarded), "[0 1 2 4 5 6]")
	equal(t, "overflowed", r.Stats().Overflowed, 4)
}

func TestStartEmptyCountsFromTheStartForEveryKey(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("4/s"), StartEmpty: true, CallerClock: true}, byKey)
	r.advance(500 * ms)
	r.send(9, packet{key: "late"})
	equal(t, "forwarded", len(r.forwarded), 2)
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	key := []byte("key")
	for _, config := range []shaper.Config{{}, {Queue: shaper.Cost{Units: 3}, Policy: shaper.Oldest}} {
		config.Limits, config.CallerClock = limits("100/s"), true
		s := must(shaper.New(config, shaper.Hooks[int]{Forward: func(int) {}, Key: func(int) []byte { return key }}))
		now, batch := epoch, make([]int, 10)
		equal(t, "allocations", testing.AllocsPerRun(1000, func() {
			now = now.Add(15 * ms)
			s.HandleAt(now, 0)
			s.HandleBatch(batch)
		}), 0)
	}
}

func TestNothingOutlivesClose(t *testing.T) {
	before := runtime.NumGoroutine()
	r := newRig(shaper.Config{Limits: limits("1000/s,leaky")})
	r.send(1000, packet{})
	equal(t, "error", r.Close(), nil)
	equal(t, "error", r.Drain(t.Context()), nil)
	equal(t, "callbacks", len(r.forwarded)+len(r.dropped), 1000)
	for tries := 0; runtime.NumGoroutine() > before; tries++ {
		if time.Sleep(ms); tries > 10_000 {
			t.Fatal("a goroutine is still running")
		}
	}
}
