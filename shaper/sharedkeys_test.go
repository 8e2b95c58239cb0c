package shaper_test

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store"
	"github.com/throttle/throttle/shaper/store/filestore"
)

func sharedKeyed(t *testing.T, s store.Store, texts ...string) *shaper.Keyed {
	t.Helper()
	k, err := shaper.NewKeyedFrom(sharing(s, texts...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = k.Close() })
	return k
}

func keyedRig(t *testing.T, config shaper.Config) *rig {
	r := newRig(config, byKey)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// rounds returns a packet for each of so many keys, so many times over.
func rounds(keys, times int) (batch []packet) {
	for i := range keys * times {
		batch = append(batch, packet{key: strconv.Itoa(i % keys)})
	}
	return batch
}

func TestProcessesSpendExactlyEachKeysQuota(t *testing.T) {
	for _, algorithm := range []string{"token", "fixed", "sliding", "rolling"} {
		bubble(t, algorithm, func(t *testing.T) {
			m := &memory{roundTrip: ms / 5}
			var passed atomic.Int64
			var group sync.WaitGroup
			for range 3 {
				r := keyedRig(t, sharing(m, "5/h,"+algorithm))
				group.Go(func() {
					r.HandleBatch(rounds(300, 2))
					passed.Add(r.Stats().Forwarded.Units)
				})
			}
			calls, _ := m.during(group.Wait)
			equal(t, "passed", passed.Load(), 1500)
			between(t, "round trips", calls, 3, 20)
		})
	}
}

func TestBulkTheQueueCountsTheMemoryOfSharedKeys(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		config := sharing(new(memory), "1/h")
		config.Queue = shaper.Cost{Units: 1}
		r := keyedRig(t, config)
		r.Pause()
		r.HandleBatch(rounds(60_000, 1))
		// Each key takes over 1.5 kB of the queue's 64 MiB.
		between(t, "queued", int(r.Stats().Queued.Units), 20_000, 45_000)
	})
}

func TestAKeyedIsSharedByItsCallersAndOtherProcesses(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{roundTrip: ms / 5}
		processes := []*shaper.Keyed{sharedKeyed(t, m, "5/h"), sharedKeyed(t, m, "5/h")}
		var passed atomic.Int64
		var group sync.WaitGroup
		calls, _ := m.during(func() {
			for g := range 64 {
				group.Go(func() {
					for i := range 30 {
						if processes[g%2].Allow(strconv.Itoa((g*7 + i) % 100)).OK {
							passed.Add(1)
						}
					}
				})
			}
			group.Wait()
		})
		equal(t, "passed", passed.Load(), 500)
		between(t, "round trips", calls, 1, 200)
	})
}

func TestASharedDecisionReportsItsKey(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := new(memory)
		first, second := sharedKeyed(t, m, "3/min,token"), sharedKeyed(t, m, "3/min")
		equal(t, "first", first.AllowN("a", 2), shaper.Decision{OK: true, Limit: 3, Remaining: 1, Reset: 40 * time.Second})
		equal(t, "second", second.AllowN("a", 2), shaper.Decision{Limit: 3, Remaining: 1, Reset: 40 * time.Second, RetryAfter: 20 * time.Second})
		equal(t, "oversize", second.AllowN("b", 4), shaper.Decision{Limit: 3, Remaining: 3, RetryAfter: shaper.Never})
		start := time.Now()
		equal(t, "Wait", second.Wait(t.Context(), "a", 3), nil)
		equal(t, "time waited", time.Since(start), 40*time.Second)
		_ = second.Close()
		equal(t, "closed", second.Allow("c"), shaper.Decision{Limit: 3, RetryAfter: shaper.Never})
	})
}

func TestASpentKeyCostsNoRoundTrip(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{roundTrip: ms / 5}
		k, r := sharedKeyed(t, m, "2/h"), keyedRig(t, sharing(m, "2/h"))
		flood := func() {
			for range 20 {
				r.HandleBatch(rounds(50, 1))
				for i := range 50 {
					k.Allow(strconv.Itoa(i))
				}
				time.Sleep(100 * ms)
			}
		}
		flood()
		calls, keyCalls := m.during(flood)
		equal(t, "round trips for keys", keyCalls, 0)
		between(t, "round trips for news", calls, 0, 2*2*4)
	})
}

func TestWaitingKeysShareTheirRates(t *testing.T) {
	for limit, each := range map[string]int{"2/s": 6, "50/s": 100, "4000/s": 2000} {
		bubble(t, limit, func(t *testing.T) {
			m := &memory{roundTrip: ms / 5}
			config := sharing(m, limit)
			config.Block = true
			rigs := []*rig{keyedRig(t, config), keyedRig(t, config)}
			start := time.Now()
			for _, r := range rigs {
				r.HandleBatch(rounds(3, each))
			}
			for _, r := range rigs {
				equal(t, "Drain", r.Drain(t.Context()), nil)
				equal(t, "forwarded", len(r.forwarded), 3*each)
			}
			want := (2*each - 1) * 1000 / int(config.Limits[0].Count)
			between(t, "ms for all", int(time.Since(start)/ms), want-10, want+want/200+5)
		})
	}
}

func TestKeysTotalsAndLocalLimitsApplyTogether(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := new(memory)
		config := sharing(m, "3/h", "2/h,local")
		config.Total = limits("11/h")
		config.LimitsFor = map[string][]shaper.Limit{"vip": limits("5/h"), "own": limits("1/h,local")}
		for _, want := range []map[string]int{{"a": 2, "vip": 5, "own": 1, "z": 0}, {"a": 1, "vip": 0, "own": 1, "z": 1}} {
			r := keyedRig(t, config)
			for _, key := range []string{"a", "vip", "own"} {
				r.send(9, packet{key: key})
			}
			r.send(9*want["z"], packet{key: "z"})
			for key, n := range want {
				equal(t, key, len(ofKey(r.forwarded, key)), n)
			}
			time.Sleep(time.Second)
		}
		equal(t, "left of a key that the total refused", peek(forKey("z", sharing(m))).Remaining.Units, 2)
	})
}

func TestALocalLimitStaysOutOfTheStore(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := new(memory)
		for _, want := range []int{2, 2, 1} {
			equal(t, "passed", spend(sharedLimiter(t, m, "5/h", "2/h,local"), time.Now()), want)
		}
		shows(t, "in the store", peek(sharing(m)).Limits, "[5/h,rolling,slots=20]")
		_, err := shaper.NewLimiterFrom(sharing(m, "2/h,local"))
		equal(t, "nothing to share is refused", err != nil, true)
	})
}

func TestKeysAtRestLeaveTheStore(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := new(memory)
		keyedRig(t, sharing(m, "5/min")).HandleBatch(rounds(100, 1))
		equal(t, "records", m.size(), 101)
		time.Sleep(70 * time.Second)
		equal(t, "records at rest", m.size(), 0)
	})
}

func TestAnyTextIsAKeyOfItsOwn(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		s := filestore.New(filepath.Join(t.TempDir(), "state"))
		long := strings.Repeat("k", 1<<20)
		for _, want := range []bool{true, false} {
			k := sharedKeyed(t, s, "1/h")
			for _, key := range []string{"", "../x", "a\nb", "\xff", long, long + "2"} {
				equal(t, "passed", k.Allow(key).OK, want)
			}
		}
	})
}

func TestChangesReachTheKeysOfEveryProcess(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := new(memory)
		config := sharing(m, "1/h")
		config.Block = true
		waiter, operator := keyedRig(t, config), keyedRig(t, config)
		waiter.send(9, packet{key: "a"})
		passed := func() int64 {
			time.Sleep(time.Second)
			return waiter.Stats().Forwarded.Units
		}
		equal(t, "at first", passed(), 1)
		operator.Reset()
		equal(t, "after Reset", passed(), 2)
		equal(t, "Refill", shaper.Refill(forKey("a", sharing(m))), nil)
		equal(t, "after a Refill of the key", passed(), 3)

		_, err := shaper.NewKeyedFrom(sharing(m, "2/h"))
		equal(t, "other limits conflict", errors.As(err, new(*shaper.ConflictError)), true)
		equal(t, "Update", operator.Update(limits("100/s")...), nil)
		equal(t, "after Update", passed(), 9)
		equal(t, "a newcomer is overruled", sharedKeyed(t, m, "2/h,token").Allow("b"), shaper.Decision{OK: true, Limit: 1, Reset: 10 * ms})
	})
}

func TestFlushedKeysArePutBack(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{roundTrip: ms / 5}
		keyedRig(t, sharing(m, "5/h")).HandleBatch(rounds(100, 3))
		time.Sleep(time.Minute)
		m.flush()
		taken(forKey("7", sharing(m, "5/h")), 0)
		time.Sleep(2 * time.Second)
		equal(t, "a key", peek(forKey("8", sharing(m))).Remaining.Units, 2)
		equal(t, "a key used meanwhile", peek(forKey("7", sharing(m))).Remaining.Units, 1)
	})
}

func TestKeysFallBack(t *testing.T) {
	for name, c := range map[string]struct {
		total, fallback []shaper.Limit
		passed          int64
	}{
		"to nothing":             {},
		"each to the fallback":   {fallback: limits("2/h"), passed: 6},
		"each to its own limits": {total: limits("100/h"), fallback: limits("50/h"), passed: 15},
		"under the total's":      {total: limits("100/h"), fallback: limits("7/h"), passed: 7},
	} {
		bubble(t, name, func(t *testing.T) {
			config := sharing(&memory{down: true}, "5/h")
			config.Total, config.Sharing.Fallback = c.total, c.fallback
			r := keyedRig(t, config)
			r.HandleBatch(rounds(3, 10))
			equal(t, "forwarded", r.Stats().Forwarded.Units, c.passed)
		})
	}
}

func TestAKeyThatAProcessForgetsStaysSpent(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		config := sharing(new(memory), "1/h")
		config.MaxKeys = 10
		k := must(shaper.NewKeyedFrom(config))
		defer k.Close()
		for _, want := range []bool{true, false} {
			for i := range 100 {
				equal(t, "passed", k.Allow(strconv.Itoa(i)).OK, want)
			}
		}
	})
}

func TestKeysThatWaitForTheTotalLeaseOnlyAtTheirTurn(t *testing.T) {
	for total, span := range map[string]time.Duration{"20/s": 20 * time.Second, "20000/s": 20 * ms, "20/s,local": 20 * time.Second} {
		bubble(t, total, func(t *testing.T) {
			m, start := &memory{roundTrip: ms / 5}, time.Now()
			config := sharing(m, "50/h,token")
			config.Total, config.Block = limits(total), true
			r := keyedRig(t, config)
			r.HandleBatch(rounds(200, 2))
			equal(t, "Drain", r.Drain(t.Context()), nil)
			between(t, "ms for all", int(time.Since(start)/ms), int(span/ms)-50, int(span/ms)+5)
			m.with(func() { between(t, "writes", int(m.swaps), 400, 4*400) })
			for _, o := range r.forwarded[200:] {
				equal(t, "in the second round", ofKey(r.forwarded, o.key)[1], o)
			}
		})
	}
}

func TestAFloodOfNewKeysGoesInBoundedBatches(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{roundTrip: ms}
		config := sharing(m, "5/h")
		config.Block = true
		r := keyedRig(t, config)
		calls, _ := m.during(func() {
			r.HandleBatch(rounds(5000, 1))
			equal(t, "Drain", r.Drain(t.Context()), nil)
		})
		equal(t, "forwarded", len(r.forwarded), 5000)
		between(t, "round trips", calls, 5, 10)
	})
}

func TestADecisionUnderAFallbackReportsTheFallback(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{down: true}
		config := sharing(m, "100/h")
		config.Sharing.Fallback = limits("3/min,token")
		k := must(shaper.NewKeyedFrom(config))
		defer k.Close()
		equal(t, "meanwhile", k.Allow("a"), shaper.Decision{OK: true, Limit: 3, Remaining: 2, Reset: 20 * time.Second})
		m.recover()
		time.Sleep(time.Second)
		equal(t, "afterwards", k.Allow("a"), shaper.Decision{OK: true, Limit: 100, Remaining: 99, Reset: time.Hour})
	})
}

func TestAnOutageLetsNoKeyPastItsOwnLimit(t *testing.T) {
	for name, c := range map[string]struct {
		total      []shaper.Limit
		slow, fast int
	}{
		"where keys fall back":       {slow: 4, fast: 3 + 8},
		"where the total falls back": {total: limits("100/h"), slow: 4, fast: 3 + 7},
	} {
		bubble(t, name, func(t *testing.T) {
			m := &memory{ahead: 3 * time.Hour}
			config := sharing(m, "20/h")
			config.Total, config.Sharing.Fallback = c.total, limits("8/h")
			config.LimitsFor = map[string][]shaper.Limit{"slow": limits("4/h"), "fast": limits("50/h")}
			r := keyedRig(t, config)
			r.send(3, packet{key: "slow"})
			r.send(3, packet{key: "fast"})
			time.Sleep(time.Second)
			m.with(func() { m.down = true })
			r.send(20, packet{key: "slow"})
			r.send(20, packet{key: "fast"})
			equal(t, "slow", len(ofKey(r.forwarded, "slow")), c.slow)
			equal(t, "fast", len(ofKey(r.forwarded, "fast")), c.fast)
		})
	}
}
