package main

import (
	"fmt"
	"runtime"
	"time"

	"golang.org/x/time/rate"

	"github.com/throttle/throttle/shaper"
)

func init() { register("limiter", "Limiter.Allow on the real clock", limiter) }

var algorithms = []shaper.Algorithm{
	shaper.TokenBucket, shaper.LeakyBucket, shaper.FixedWindow, shaper.SlidingWindow, shaper.RollingWindow,
}

func limiter(b *bench) error {
	mostAllocations := row{work: "allocations, under the worst of these", unit: lessIsBetter("a call"), target: atMost(0)}
	for _, load := range []struct {
		name      string
		perSecond int
	}{{"allowing", 1e9}, {"refusing", 1000}} {
		for _, algorithm := range algorithms {
			r := row{work: fmt.Sprintf("%s, %s", algorithm, load.name), unit: lessIsBetter("ns"), peer: "x/time/rate", target: timesPeer(1.6)}
			if algorithm == shaper.TokenBucket {
				r.target = timesPeer(2)
			}
			if !b.wants(r.work) {
				continue
			}
			ours, err := shaper.NewLimiter(shaper.Limit{Count: int64(load.perSecond), Period: time.Second, Algorithm: algorithm})
			if err != nil {
				return err
			}
			theirs := rate.NewLimiter(rate.Limit(load.perSecond), load.perSecond)
			var ourTimes, theirTimes []float64
			for range 3 * b.rounds {
				ourTimes, theirTimes = append(ourTimes, nanosPerCall(ours.Allow)), append(theirTimes, nanosPerCall(theirs.Allow))
			}
			r.ours, r.theirs = percentile(ourTimes, 50), percentile(theirTimes, 50)
			b.add(r)
			mostAllocations.ours = max(mostAllocations.ours, allocationsPer(calls, func() { nanosPerCall(ours.Allow) }))
		}
	}
	if len(b.rows) > 0 {
		b.add(mostAllocations)
	}
	return nil
}

const calls = 1_000_000

func nanosPerCall(allow func() bool) float64 {
	start := time.Now()
	for range calls {
		allow()
	}
	return float64(time.Since(start)) / calls
}

// allocationsPer divides the allocations of work among its n parts. It keeps
// two decimals, which leaves out those of setting up.
func allocationsPer(n int, work func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return float64(100*(after.Mallocs-before.Mallocs)/uint64(n)) / 100
}
