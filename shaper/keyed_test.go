package shaper_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store"
)

func keyed(text string, options ...shaper.Option) *shaper.Keyed {
	return must(shaper.NewKeyed(limits(text)[0], options...))
}

// heapGrowth is how much more memory is in use after build, whose result it keeps alive.
func heapGrowth[T any](build func() T) int64 {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	kept := build()
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(kept)
	return int64(after.HeapAlloc) - int64(before.HeapAlloc)
}

func TestKeyedDecidesAsALimiterForEachKey(t *testing.T) {
	for seed, a := range algorithms {
		synctest.Test(t, func(t *testing.T) {
			// So small a table forgets and reuses its keys all the time.
			const keys = 40
			text, random := "5/s,"+a, seeded(seed)
			k := must(shaper.NewKeyedFrom(shaper.Config{Limits: limits(text), MaxKeys: keys}))
			models := map[string]*shaper.Limiter{}
			for step := range 5000 {
				key := strconv.Itoa(step/1000*1000 + random.IntN(keys))
				if step%1000 == 0 {
					time.Sleep(3 * time.Second)
				}
				if models[key] == nil {
					models[key] = limiter(text)
				}
				n, model := 1+random.IntN(6), models[key]
				want := shaper.Decision{OK: model.AllowN(n), Limit: model.Capacity(), Remaining: model.Remaining()}
				want.Reset = model.Next(int(want.Limit))
				if !want.OK {
					want.RetryAfter = model.Next(n)
				}
				if got := k.AllowN(key, n); got != want {
					t.Fatalf("%s, step %d, n %d: got %+v, want %+v", a, step, n, got, want)
				}
				time.Sleep(time.Duration(random.IntN(20)) * ms)
			}
		})
	}
}

func TestKeyedForgetsRestedKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		goroutines := runtime.NumGoroutine()
		grown := heapGrowth(func() *shaper.Keyed {
			k := keyed("5/s")
			for i := range 100_000 {
				if k.Allow(strconv.Itoa(i)); i%1000 == 0 {
					time.Sleep(time.Second)
				}
			}
			return k
		})
		if grown > 2<<20 || runtime.NumGoroutine() > goroutines {
			t.Errorf("holds %d bytes and %d goroutines", grown, runtime.NumGoroutine()-goroutines)
		}
	})
}

func TestKeyedGivesSomeKeysTheirOwnLimit(t *testing.T) {
	k := must(shaper.NewKeyedFrom(shaper.Config{
		Limits: limits("1/h"), MaxKeys: 1,
		LimitsFor: map[string][]shaper.Limit{"gold": limits("3/h"), "staff": nil},
	}))
	passed := map[string]int{}
	for _, key := range []string{"first", "gold", "staff", "late", "later"} {
		for range 10 {
			if k.Allow(key).OK {
				passed[key]++
			}
		}
	}
	shows(t, "in a full table", passed, "map[first:1 gold:3 late:1 staff:10]")
}

func TestKeyedWaitHoldsUpOnlyItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, start := keyed("10/s,leaky"), time.Now()
		var waiters sync.WaitGroup
		passed := make([]time.Duration, 4)
		for i, key := range []string{"a", "a", "b", "a"} {
			waiters.Go(func() {
				equal(t, "error", k.Wait(t.Context(), key, 1), nil)
				passed[i] = time.Since(start)
			})
			synctest.Wait()
		}
		equal(t, "behind the waiters", k.Allow("a"), shaper.Decision{Limit: 1, Reset: 300 * ms, RetryAfter: 300 * ms})
		ctx, cancel := context.WithTimeout(t.Context(), 250*ms)
		defer cancel()
		equal(t, "too late", errors.Is(k.Wait(ctx, "a", 1), context.DeadlineExceeded), true)
		equal(t, "at once", time.Since(start), 0)
		waiters.Wait()
		shows(t, "times", passed, "[0s 100ms 0s 200ms]")

		time.AfterFunc(ms, func() { _ = k.Close() })
		equal(t, "closed", k.Wait(t.Context(), "a", 1), shaper.ErrClosed)
		equal(t, "closed", k.Allow("new").RetryAfter, shaper.Never)
	})
}

func TestASharedKeysLineOutlastsAWaitThatGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &memory{roundTrip: 10 * ms}
		config := sharing(m, "1/s,leaky")
		k := must(shaper.NewKeyedFrom(config))
		k.AllowN("a", 20)
		config.Sharing.Key = "a"
		equal(t, "Refill", shaper.Refill(config), nil)
		other := must(shaper.NewLimiterFrom(config))
		other.AllowN(3)
		_ = other.Close()

		// What k knows is too late for this deadline, so the Wait first asks the store.
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		ended := make(chan error)
		go func() { ended <- k.Wait(ctx, "a", 1) }()
		synctest.Wait()
		cancelled, giveUp := context.WithCancel(t.Context())
		giveUp()
		equal(t, "given up", k.Wait(cancelled, "a", 1), context.Canceled)
		time.Sleep(100 * ms)
		start := time.Now()
		_ = k.Close()
		equal(t, "Wait", <-ended, shaper.ErrClosed)
		between(t, "ms after Close", int(time.Since(start)/ms), 0, 50)
	})
}

func TestKeyedSaysNeverToAnOversizeRequestBehindAWaiter(t *testing.T) {
	for name, s := range map[string]store.Store{"local": nil, "shared": new(memory)} {
		bubble(t, name, func(t *testing.T) {
			k := must(shaper.NewKeyedFrom(sharing(s, "1/s,token,burst=2")))
			defer k.Close()
			k.AllowN("a", 2)
			go func() { _ = k.Wait(t.Context(), "a", 1) }()
			synctest.Wait()
			equal(t, "decision", k.AllowN("a", 5), shaper.Decision{Limit: 2, Reset: 3 * time.Second, RetryAfter: shaper.Never})
		})
	}
}

func TestKeyedIsExactWhileKeysComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys, waves = 3000, 6
		k := must(shaper.NewKeyedFrom(shaper.Config{Limits: limits("3/min,token"), MaxKeys: keys}))
		for wave := range waves {
			var passed [keys]atomic.Int64
			var callers sync.WaitGroup
			for caller := range 4 {
				callers.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), ms)
					defer cancel()
					for _, i := range seeded(caller).Perm(keys) {
						key := strconv.Itoa(wave*keys/2 + i) // half are new in each wave
						if caller == 0 && k.Wait(ctx, key, 1) == nil || caller > 0 && k.Allow(key).OK {
							passed[i].Add(1)
						}
					}
				})
			}
			callers.Wait()
			for i := range passed {
				if n := passed[i].Load(); n != 3 {
					t.Fatalf("wave %d, key %d: %d passed, want 3", wave, i, n)
				}
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestKeyedIsExactUnderConcurrency(t *testing.T) {
	k := keyed("5/day")
	var passed atomic.Int64
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for i := range 20_000 {
				if k.Allow(fmt.Sprint(i % 5000)).OK {
					passed.Add(1)
				}
			}
		})
	}
	callers.Wait()
	equal(t, "passed", passed.Load(), 5*5000)
	equal(t, "allocations", testing.AllocsPerRun(100, func() { k.Allow("1") }), 0)
}

func TestAClosedKeyedRefusesAKeyThatItKnows(t *testing.T) {
	k := keyed("5/h")
	k.Allow("a")
	_ = k.Close()
	equal(t, "allowed", k.Allow("a").OK, false)
}

func TestFastWaitsEndTogetherAndKeepTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, start := keyed("100000/s,leaky"), time.Now()
		wakeUps := map[time.Duration]bool{}
		for range 10_000 {
			equal(t, "error", k.Wait(t.Context(), "a", 1), nil)
			wakeUps[time.Since(start)] = true
		}
		between(t, "ms for all", int(time.Since(start)/ms), 99, 101)
		between(t, "wake-ups", len(wakeUps), 100, 103)
	})
}

func TestLoweringABucketAndRaisingItAgainGivesAKeyNoFreshQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := must(shaper.NewKeyed(limits("100/day,token")[0]))
		k.AllowN("a", 80)
		equal(t, "error", k.Update(limits("20/day")...), nil)
		equal(t, "error", k.Update(limits("100/day")...), nil)
		equal(t, "remaining", k.Allow("a").Remaining, 19)
	})
}
