package shaper_test

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/shaper/store"
)

// aloneAndShared runs a story with no store, and with one.
func aloneAndShared(t *testing.T, story func(t *testing.T, s store.Store)) {
	bubble(t, "alone", func(t *testing.T) { story(t, nil) })
	bubble(t, "shared", func(t *testing.T) { story(t, new(memory)) })
}

// spendKey counts how many single units of a key pass before one is refused.
func spendKey(k *shaper.Keyed, key string) (n int) {
	for n < 1000 && k.Allow(key).OK {
		n++
	}
	return n
}

func TestAChangeOfPlanGivesNoFreshQuota(t *testing.T) {
	for _, algorithm := range []string{"fixed", "sliding", "rolling"} {
		aloneAndShared(t, func(t *testing.T, s store.Store) {
			k := sharedKeyed(t, s, "5/h,"+algorithm)
			k.AllowN("ann", 4)
			k.AllowN("bob", 2)
			equal(t, "UpdateKey", k.UpdateKey("ann", limits("20/day,"+algorithm)...), nil)
			d := k.AllowN("ann", 6)
			equal(t, "ann's limit and rest", [2]int64{d.Limit, d.Remaining}, [2]int64{20, 10})

			equal(t, "Update", k.Update(limits("12/h")...), nil)
			equal(t, "bob", spendKey(k, "bob"), 10)
			equal(t, "a new key", spendKey(k, "cy"), 12)
			equal(t, "ann keeps her own", k.AllowN("ann", 0).Limit, 20)

			equal(t, "UpdateKey", k.UpdateKey("ann"), nil)
			equal(t, "ann, back on the default", spendKey(k, "ann"), 2)
		})
	}
}

func TestAKeysOwnLimitOutlastsItsRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := must(shaper.NewKeyedFrom(shaper.Config{Limits: limits("1/s"), MaxKeys: 1, LimitsFor: map[string][]shaper.Limit{"old": limits("7/s")}}))
		equal(t, "error", k.UpdateKey("ann", limits("3/s")...), nil)
		equal(t, "error", k.UpdateKey("old"), nil)
		for _, key := range []string{"ann", "old", "ann"} {
			equal(t, key, spendKey(k, key), map[string]int{"ann": 3, "old": 1}[key])
			time.Sleep(time.Second)
		}
	})
}

func TestAnUpdateWakesAKeysWaiter(t *testing.T) {
	for _, update := range []func(*shaper.Keyed) error{
		func(k *shaper.Keyed) error { return k.Update(limits("10/s")...) },
		func(k *shaper.Keyed) error { return k.UpdateKey("a", limits("10/s,leaky")...) },
		func(k *shaper.Keyed) error { return k.Update(limits("10/s,local")...) },
	} {
		aloneAndShared(t, func(t *testing.T, s store.Store) {
			k, start := sharedKeyed(t, s, "1/h,leaky"), time.Now()
			k.Allow("a")
			time.AfterFunc(time.Second, func() { equal(t, "error", update(k), nil) })
			equal(t, "Wait", k.Wait(t.Context(), "a", 1), nil)
			between(t, "ms waited", int(time.Since(start)/ms), 1000, 1100)
		})
	}
}

func TestABadUpdateOfAKeyedChangesNothing(t *testing.T) {
	k := keyed("2/h")
	for i, err := range []error{k.Update(), k.Update(shaper.Limit{}), k.Update(limits("1kB/s")...), k.UpdateKey("a", shaper.Limit{}), k.UpdateKey("a", limits("1kB/s")...)} {
		equal(t, "case "+strconv.Itoa(i)+" is refused", err != nil, true)
	}
	equal(t, "passed", spendKey(k, "a"), 2)
}

// Callers charge known keys without the Keyed's lock, while updates go through them all.
func TestUpdatesUnderLoadGiveNobodyAFreshQuota(t *testing.T) {
	const keys = 200
	k := keyed("20/day")
	var passed atomic.Int64
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			for i := range 30 * keys {
				if k.Allow(strconv.Itoa(i % keys)).OK {
					passed.Add(1)
				}
			}
		})
	}
	for i := range 50 {
		equal(t, "Update", k.Update(limits("20/day", "20/week")[i%2]), nil)
		equal(t, "UpdateKey", k.UpdateKey(strconv.Itoa(i), limits("20/30d")...), nil)
	}
	callers.Wait()
	equal(t, "passed", passed.Load(), 20*keys)
}

func TestNewLimitsForKeysKeepWhatWasSpent(t *testing.T) {
	aloneAndShared(t, func(t *testing.T, s store.Store) {
		config := sharing(s, "2/h")
		config.LimitsFor = map[string][]shaper.Limit{"10.0.0.0/8": limits("5/h")}
		r := newDrivenRig(config, driver.Options[packet]{}, byKey)
		defer r.Close()
		passed := func() (counts []int) {
			for _, key := range []string{"10.0.0.1", "ann", "bob"} {
				r.send(9, packet{key: key})
				counts = append(counts, len(ofKey(r.forwarded, key)))
			}
			return counts
		}
		shows(t, "at first", passed(), "[5 2 2]")
		equal(t, "a bad limit is refused", r.driver.UpdateLimitsFor(map[string][]shaper.Limit{"ann": {{}}}) != nil, true)
		for range 3 {
			equal(t, "error", r.driver.UpdateLimitsFor(map[string][]shaper.Limit{"a*": limits("6/h")}), nil)
			shows(t, "after a reload", passed(), "[5 6 2]")
		}
	})
}

func TestNewLimitsReachAKeyThatOnlyWaits(t *testing.T) {
	byClass := func(h *shaper.Hooks[packet]) { h.Class = func(p packet) string { return "class of " + p.key } }
	for name, change := range map[string]hookChange{"a": byKey, "class of a": byClass} {
		aloneAndShared(t, func(t *testing.T, s store.Store) {
			config := sharing(s, "1/h")
			config.Block = true
			r := newDrivenRig(config, driver.Options[packet]{}, byKey, change)
			defer r.Close()
			r.send(3, packet{key: "a"})
			time.Sleep(time.Second)
			equal(t, "error", r.driver.UpdateLimitsFor(map[string][]shaper.Limit{name: nil}), nil)
			equal(t, "error", r.Drain(t.Context()), nil)
			shows(t, "times", times(r.forwarded), "[0s 1s 1s]")
		})
	}
}

func TestAKeysOwnLimitKeepsTheChosenBurst(t *testing.T) {
	k := keyed("100/h,token,burst=5")
	equal(t, "at first", spendKey(k, "ann"), 5)
	equal(t, "error", k.UpdateKey("ann", limits("50/h")...), nil)
	equal(t, "after a downgrade", spendKey(k, "ann"), 0)
}

func TestAKeyAtRestGetsWhatANewKeyWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := keyed("5/s")
		k.Allow("rested")
		time.Sleep(time.Second)
		equal(t, "error", k.Update(limits("50/s")...), nil)
		equal(t, "passed", spendKey(k, "rested"), spendKey(k, "new"))
	})
}

// So many keys come in one batch that they are prefetched, and they come only after their old limit has rested.
func TestNewLimitsCountFromTheReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newDrivenRig(shaper.Config{Limits: limits("1/s,fixed")}, driver.Options[packet]{}, byKey)
		r.HandleBatch(rounds(3000, 1))
		equal(t, "error", r.driver.UpdateLimitsFor(map[string][]shaper.Limit{"*": limits("3/day")}), nil)
		time.Sleep(time.Minute)
		r.HandleBatch(rounds(3000, 4))
		equal(t, "forwarded", len(r.forwarded), 3*3000)
	})
}

func TestAnIdleSharedKeyGainsNothingByALongerPeriod(t *testing.T) {
	bubble(t, "UpdateKey", func(t *testing.T) {
		k := sharedKeyed(t, new(memory), "5/min")
		equal(t, "at first", spendKey(k, "ann"), 5)
		time.Sleep(10 * time.Second)
		for i := range 5000 { // so that the process's own table forgets ann
			k.Allow(strconv.Itoa(i))
		}
		equal(t, "error", k.UpdateKey("ann", limits("5/h")...), nil)
		time.Sleep(5 * time.Minute)
		equal(t, "later", spendKey(k, "ann"), 0)
	})
	bubble(t, "reload", func(t *testing.T) {
		r := newDrivenRig(sharing(new(memory), "5/min"), driver.Options[packet]{}, byKey)
		r.send(9, packet{key: "ann"})
		time.Sleep(10 * time.Second)
		r.send(9, packet{key: "bob"})
		equal(t, "error", r.driver.UpdateLimitsFor(map[string][]shaper.Limit{"a*": limits("5/h")}), nil)
		time.Sleep(5 * time.Minute)
		r.send(9, packet{key: "ann"})
		r.send(9, packet{key: "bob"})
		equal(t, "ann", len(ofKey(r.forwarded, "ann")), 5)
		equal(t, "bob", len(ofKey(r.forwarded, "bob")), 10)
		_ = r.Close()
	})
}
