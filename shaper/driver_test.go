package shaper_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

func TestUnitsAreHeldUntilMoreMayPass(t *testing.T) {
	for _, keys := range []hookChange{func(*shaper.Hooks[packet]) {}, byKey} {
		synctest.Test(t, func(t *testing.T) {
			r := newDrivenRig(shaper.Config{Limits: limits("100/s"), Block: true}, driver.Options[packet]{}, keys)
			r.driver.PassUpTo(2)
			time.AfterFunc(time.Second, func() { r.driver.PassUpTo(4) })
			r.send(4, packet{})
			equal(t, "error", r.Drain(t.Context()), nil)
			shows(t, "times", times(r.forwarded), "[0s 10ms 1s 1.01s]")
		})
	}
}

// A span is a run of units, numbered from first up to end.
type span struct{ first, end int64 }

func splitSpan(run span, room shaper.Cost) (head, tail span) {
	cut := run.first + max(1, min(room.Units, room.Bytes/10, run.end-run.first))
	return span{run.first, cut}, span{cut, run.end}
}

func spanCost(run span) shaper.Cost {
	return shaper.Cost{Units: run.end - run.first, Bytes: 10 * (run.end - run.first)}
}

func TestBulkRunsAreJudgedAsTheirUnitsWouldBe(t *testing.T) {
	for seed := range 200 {
		random := seeded(seed)
		config := shaper.Config{Limits: randomLimits(random), CallerClock: true}
		if seed%2 == 0 {
			config.Queue, config.Policy = shaper.Cost{Units: 1 + random.Int64N(30)}, shaper.Policy(random.IntN(3))
		}
		var logs [2]map[int64]string
		for i, whole := range []bool{true, false} {
			log, random := map[int64]string{}, seeded(seed)
			var d *driver.Driver[span]
			note := func(run span, why shaper.Reason) {
				for n := run.first; n < run.end; n++ {
					log[n] = fmt.Sprint(d.Now().Sub(epoch), why)
				}
			}
			options := driver.Options[span]{InSteps: true}
			if whole {
				options.Split = splitSpan
			}
			d = must(driver.New(config, shaper.Hooks[span]{Forward: func(run span) { note(run, "") }, Drop: note, Cost: spanCost}, options))
			at := epoch
			for run := (span{}); run.end < 1000; at = at.Add(time.Duration(random.IntN(500)) * ms) {
				run = span{run.end, run.end + 1 + random.Int64N(80)}
				if whole {
					d.HandleAt(at, run)
					continue
				}
				for n := run.first; n < run.end; n++ {
					d.HandleAt(at, span{n, n + 1})
				}
			}
			equal(t, "error", d.Drain(t.Context()), nil)
			logs[i] = log
		}
		for n, want := range logs[1] {
			if logs[0][n] != want {
				t.Fatalf("seed %d, %v: unit %d got %q in a run, and %q alone", seed, config.Limits, n, logs[0][n], want)
			}
		}
	}
}

func TestABatchOfTimesIsLikeSingleCalls(t *testing.T) {
	for seed := range 40 {
		random := seeded(seed)
		config := shaper.Config{Limits: randomLimits(random), CallerClock: true, Queue: shaper.Cost{Units: 5}}
		single, batched := newRig(config, byKey), newDrivenRig(config, driver.Options[packet]{}, byKey)
		var stamps []int64
		var units []packet
		for at, id := epoch, 0; id < 300; id++ {
			at = at.Add(time.Duration(random.IntN(40)) * ms)
			stamps, units = append(stamps, at.UnixNano()), append(units, packet{id: id, key: fmt.Sprint(id % 3), size: 50})
			single.HandleAt(at, units[id])
		}
		batched.driver.HandleBatchAt(stamps, units)
		shows(t, "forwarded", batched.forwarded, fmt.Sprint(single.forwarded))
		shows(t, "dropped", batched.dropped, fmt.Sprint(single.dropped))
	}
}

// A reader takes half of a period's units after a stall, and the other half a little later.
func TestRedatedUnitsCountFromTheirRead(t *testing.T) {
	for algorithm, want := range map[string]string{"rolling": "[0 5 10]", "fixed": "[0 10 10]", "sliding": "[0 1 5]", "token": "[6 10 10]"} {
		for _, keys := range []hookChange{func(*shaper.Hooks[packet]) {}, byKey} {
			synctest.Test(t, func(t *testing.T) {
				var charges []driver.Charge
				options := driver.Options[packet]{Charged: func(c driver.Charge) { charges = append(charges, c) }}
				r := newDrivenRig(shaper.Config{Limits: limits("10/s," + algorithm)}, options, keys)
				r.send(10, packet{key: "a"})
				time.Sleep(3 * time.Second)
				r.driver.Redate(charges)
				time.Sleep(500 * ms)
				r.driver.Redate(charges[5:])
				var remaining []int64
				for range 3 {
					time.Sleep([]time.Duration{100 * ms, 450 * ms, 450 * ms}[len(remaining)])
					remaining = append(remaining, r.RemainingFor(packet{key: "a"}))
				}
				shows(t, algorithm, remaining, want)
			})
		}
	}
}

func TestASilentStoreHoldsUpOnlyWhatIsShared(t *testing.T) {
	for name, queue := range map[string]int64{"dropping": 0, "queueing": 5} {
		bubble(t, name, func(t *testing.T) {
			m := &memory{roundTrip: ms}
			config := sharing(m, "3/h,token")
			config.Queue.Units, config.Sharing.Fallback = queue, limits("2/h,token")
			config.LimitsFor = map[string][]shaper.Limit{"free": nil, "own": limits("9/s,token,local")}
			r := newDrivenRig(config, driver.Options[packet]{AsyncStore: true}, byKey, passUrgent)
			r.send(2, packet{key: "healthy"})
			time.Sleep(time.Second)
			m.with(func() { m.hung = true })
			start := time.Now()
			for _, p := range []packet{{key: "shared"}, {key: "free"}, {key: "own"}, {key: "urgent", urgent: true}} {
				r.send(3, p)
			}
			equal(t, "time in Handle", time.Since(start), 0)
			time.Sleep(100 * ms)
			synctest.Wait()
			shows(t, "forwarded", ids(r.forwarded), "[0 1 5 6 7 8 9 10 11 12 13 2 3]")
			_ = r.Close()
			shows(t, "dropped", ids(r.dropped), "[4]")
			time.Sleep(5 * time.Second) // for the store's calls to end
		})
	}
}

func TestTheTightestOfSeveralLimitsIsReached(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("1000/s", "750kB/s"), MaxDelay: time.Hour, CallerClock: true})
	for range 500 {
		r.send(2, packet{size: 50})
		r.send(2, packet{size: 1450})
	}
	equal(t, "error", r.Drain(t.Context()), nil)
	between(t, "ms for all", int(r.forwarded[1999].at/ms), 1990, 2100)
}

func TestAKeyThatWaitsForASilentStoreKeepsNoTurn(t *testing.T) {
	for name, fallback := range map[string][]shaper.Limit{"with a fallback": limits("2/s"), "without": nil} {
		bubble(t, name, func(t *testing.T) {
			m := &memory{roundTrip: ms / 5}
			config := sharing(m, "10/s")
			config.Total, config.Block, config.Sharing.Fallback = limits("1000/s,local"), true, fallback
			config.LimitsFor = map[string][]shaper.Limit{"free": nil}
			r := newRig(config, byKey)
			r.send(50, packet{key: "shared"})
			time.AfterFunc(500*ms, func() { m.with(func() { m.hung = true }) })
			for range 300 {
				r.send(1, packet{key: "free"})
				time.Sleep(10 * ms)
			}
			_ = r.Close()
			free := ofKey(r.forwarded, "free")
			equal(t, "forwarded", len(free), 300)
			for i, o := range free {
				between(t, "ms of delay", int(o.at/ms)-10*i, 0, 10)
			}
			time.Sleep(5 * time.Second) // for the store's calls to end
		})
	}
}

func TestARedateCountsNothingTwice(t *testing.T) {
	for _, algorithm := range []string{"sliding", "rolling"} {
		synctest.Test(t, func(t *testing.T) {
			r := newDrivenRig(shaper.Config{Limits: limits("10/s," + algorithm)}, driver.Options[packet]{})
			time.Sleep(900 * ms)
			r.send(4, packet{})
			time.Sleep(100 * ms)
			r.driver.Redate([]driver.Charge{{Cost: shaper.Cost{Units: 4}}})
			equal(t, algorithm, r.Remaining(), 6)
		})
	}
}

// New keys keep needing the store, so a busy key has units set aside while it has credit too.
func TestUnitsThatAreSetAsideKeepTheirOrder(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newDrivenRig(sharing(&memory{roundTrip: ms}, "100000/s"), driver.Options[packet]{AsyncStore: true}, byKey)
		for i := range 2000 {
			r.send(1, packet{key: fmt.Sprint(i % 2 * (i / 10))})
			time.Sleep(ms / 10)
		}
		equal(t, "error", r.Drain(t.Context()), nil)
		equal(t, "forwarded", len(r.forwarded), 2000)
		equal(t, "in order", slices.IsSorted(ids(ofKey(r.forwarded, "0"))), true)
		_ = r.Close()
	})
}

// If they were judged sooner, they could overtake those of their key that passed in the same batch.
func TestUnitsThatAreSetAsideWaitForTheCallbacksOfTheirBatch(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{roundTrip: 4 * ms}
		var keyCalls []int
		slow := func(h *shaper.Hooks[packet]) {
			h.Forward = func(packet) {
				_, n := m.during(func() { time.Sleep(3 * ms) })
				keyCalls = append(keyCalls, n)
			}
		}
		r := newDrivenRig(sharing(m, "5/h"), driver.Options[packet]{AsyncStore: true}, byKey, passUrgent, slow)
		r.HandleBatch([]packet{{urgent: true}, {key: "new"}})
		equal(t, "error", r.Drain(t.Context()), nil)
		shows(t, "round trips during each callback", keyCalls, "[0 0]")
		_ = r.Close()
	})
}
