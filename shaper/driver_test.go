package shaper_test

import (
	"fmt"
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
