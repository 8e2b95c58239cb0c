package shaper_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
)

func TestAWindowHoldsUnitsUntilOthersAreSent(t *testing.T) {
	for _, keys := range []hookChange{func(*shaper.Hooks[packet]) {}, byKey} {
		synctest.Test(t, func(t *testing.T) {
			r := newDrivenRig(shaper.Config{Limits: limits("100/s"), Block: true}, shaper.DriverOptions[packet]{Window: 2}, keys)
			time.AfterFunc(time.Second, func() { r.driver.Sent(shaper.Cost{Units: 2}) })
			r.send(4, packet{})
			equal(t, "error", r.Drain(t.Context()), nil)
			shows(t, "times", times(r.forwarded), "[0s 10ms 1s 1.01s]")
		})
	}
}

// The server allows hidden calls in any period, and answers after a fiftieth of one.
func TestThePaceFindsAHiddenLimit(t *testing.T) {
	for _, c := range []struct{ ours, hidden string }{
		{"200/s", "20/s,rolling"}, {"200/s", "20/s,fixed"}, {"unlimited", "20/s,rolling"},
		{"10/s", "30/min,rolling"}, {"1000/s", "300/s,burst=10"},
	} {
		synctest.Test(t, func(t *testing.T) {
			const calls = 2000
			server, hidden, start := limiter(c.hidden), limits(c.hidden)[0], time.Now()
			answers := make(chan bool, 2*calls)
			var d *shaper.Driver[int]
			d = must(shaper.NewDriver(shaper.Config{Limits: limits(c.ours), Block: true}, shaper.Hooks[int]{Forward: func(int) {
				started, ok := time.Now(), server.Allow()
				time.AfterFunc(hidden.Period/50, func() {
					if ok {
						d.SpeedUp(0)
					} else {
						d.SlowDown(0, started)
					}
					d.Sent(shaper.Cost{Units: 1})
					answers <- ok
				})
			}}, shaper.DriverOptions[int]{Window: 8}))
			served := 0
			for range calls {
				d.Handle(0)
			}
			for range calls {
				if <-answers {
					served++
				}
			}
			share := float64(served) / float64(hidden.Count) / (float64(time.Since(start)) / float64(hidden.Period))
			t.Logf("%v: reached %.2f of the limit, and %d of %d were refused", c, share, calls-served, calls)
			if share < 0.7 || served < calls*9/10 {
				t.Error("want 70% of the limit, and at most 10% refused")
			}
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

func TestRunsAreJudgedAsTheirUnitsWouldBe(t *testing.T) {
	for seed := range 200 {
		random := seeded(seed)
		config := shaper.Config{Limits: randomLimits(random), CallerClock: true}
		if seed%2 == 0 {
			config.Queue, config.Policy = shaper.Cost{Units: 1 + random.Int64N(30)}, shaper.Policy(random.IntN(3))
		}
		var logs [2]map[int64]string
		for i, whole := range []bool{true, false} {
			log, random := map[int64]string{}, seeded(seed)
			var d *shaper.Driver[span]
			note := func(run span, why shaper.Reason) {
				for n := run.first; n < run.end; n++ {
					log[n] = fmt.Sprint(d.Now().Sub(epoch), why)
				}
			}
			options := shaper.DriverOptions[span]{InSteps: true}
			if whole {
				options.Split = splitSpan
			}
			d = must(shaper.NewDriver(config, shaper.Hooks[span]{Forward: func(run span) { note(run, "") }, Drop: note, Cost: spanCost}, options))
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
		single, batched := newRig(config, byKey), newDrivenRig(config, shaper.DriverOptions[packet]{}, byKey)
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
