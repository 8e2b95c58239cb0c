package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/sethvargo/go-limiter/memorystore"
	"golang.org/x/time/rate"

	"github.com/throttle/throttle/shaper"
)

func init() { register("limiter", "Limiter.Allow and Keyed.Allow on the real clock", limiter) }

var algorithms = []shaper.Algorithm{
	shaper.TokenBucket, shaper.LeakyBucket, shaper.FixedWindow, shaper.SlidingWindow, shaper.RollingWindow,
}

// A decider makes its i-th decision.
type decider func(i int)

// A rival is another library's decider.
type rival struct {
	name   string
	decide decider
}

func limiter(b *bench) error {
	allocations := row{work: "allocations, under the worst of these", unit: lessIsBetter("a call"), target: atMost(0)}
	race := func(work string, goroutines int, goal target, ours decider, rivals ...rival) {
		if work += [...]string{1: ", one goroutine", 2: ", two goroutines"}[goroutines]; b.wants(work) {
			b.add(raceCalls(row{work: work, unit: lessIsBetter("ns"), target: goal}, 3*b.rounds, goroutines, ours, rivals))
			allocations.ours = max(allocations.ours, allocationsPer(calls, func() { nanosPerCall(1, ours) }))
		}
	}
	for _, load := range []struct {
		name      string
		perSecond int
		targets   [3]target // by goroutines, for the token bucket
	}{
		{"allowing", 1e9, [3]target{1: timesPeer(2)}},
		{"refusing", 1000, [3]target{1: timesPeer(2.4), 2: timesPeer(4)}},
	} {
		for _, algorithm := range algorithms {
			ours, err := shaper.NewLimiter(shaper.Limit{Count: int64(load.perSecond), Period: time.Second, Algorithm: algorithm})
			if err != nil {
				return err
			}
			theirs := rate.NewLimiter(rate.Limit(load.perSecond), load.perSecond)
			work := fmt.Sprintf("%s, %s", algorithm, load.name)
			allow, peer := func(int) { ours.Allow() }, rival{"x/time/rate", func(int) { theirs.Allow() }}
			if algorithm == shaper.TokenBucket {
				race(work, 1, load.targets[1], allow, peer)
				race(work, 2, load.targets[2], allow, peer)
			} else {
				race(work, 1, timesPeer(1.6), allow, peer)
			}
		}
	}
	for _, load := range []struct {
		name      string
		perMinute int
		shuffled  bool
	}{
		{"in turn, allowing", 1e6, false}, {"in turn, refusing", 5, false},
		{"at random, allowing", 1e6, true}, {"at random, refusing", 5, true},
	} {
		ours, rivals, err := keyedDeciders(b.ctx, load.perMinute, load.shuffled)
		if err != nil {
			return err
		}
		for goroutines := 1; goroutines <= 2; goroutines++ {
			race("Keyed, 131,072 keys "+load.name, goroutines, timesPeer(2), ours, rivals...)
		}
	}
	if len(b.rows) > 0 {
		b.add(allocations)
	}
	return nil
}

// keyedDeciders returns token buckets for each of many addresses. Asked in turn,
// they are visited in the order of their allocation, which the processor can prefetch.
func keyedDeciders(ctx context.Context, perMinute int, shuffled bool) (decider, []rival, error) {
	const count = 1 << 17
	keys := make([]string, count)
	for i, n := range rand.New(rand.NewPCG(1, 1)).Perm(count) {
		keys[i] = fmt.Sprintf("10.%d.%d.%d", n>>16, n>>8&255, n&255)
	}
	order := make([]string, calls)
	random := rand.New(rand.NewPCG(2, 2))
	for i := range order {
		n := i % count
		if shuffled {
			n = random.IntN(count)
		}
		// Each request brings its own copy of its key, as in a server.
		order[i] = strings.Clone(keys[n])
	}
	ours, err := shaper.NewKeyed(shaper.Limit{Count: int64(perMinute), Period: time.Minute, Algorithm: shaper.TokenBucket})
	if err != nil {
		return nil, nil, err
	}
	store, err := memorystore.New(&memorystore.Config{Tokens: uint64(perMinute), Interval: time.Minute})
	if err != nil {
		return nil, nil, err
	}
	var limiters sync.Map
	return func(i int) { ours.Allow(order[i]) }, []rival{
		{"go-limiter", func(i int) { _, _, _, _, _ = store.Take(ctx, order[i]) }},
		{"sync.Map of x/time/rate", func(i int) {
			l, ok := limiters.Load(order[i])
			if !ok {
				l, _ = limiters.LoadOrStore(order[i], rate.NewLimiter(rate.Limit(perMinute)/60, perMinute))
			}
			l.(*rate.Limiter).Allow()
		}},
	}, nil
}

// raceCalls fills in r with our median time and that of the fastest rival. All take turns.
func raceCalls(r row, rounds, goroutines int, ours decider, rivals []rival) row {
	all := append([]rival{{decide: ours}}, rivals...)
	times := make([][]float64, len(all))
	for range rounds {
		for i := range all {
			times[i] = append(times[i], nanosPerCall(goroutines, all[i].decide))
		}
	}
	r.ours = percentile(times[0], 50)
	for i, rival := range rivals {
		if median := percentile(times[i+1], 50); r.peer == "" || median < r.theirs {
			r.peer, r.theirs = rival.name, median
		}
	}
	return r
}

const calls = 1_000_000

// nanosPerCall shares the calls among some goroutines, and divides the time that they take.
func nanosPerCall(goroutines int, decide decider) float64 {
	var running sync.WaitGroup
	start, each := time.Now(), calls/goroutines
	for g := range goroutines {
		running.Go(func() {
			for i := g * each; i < (g+1)*each; i++ {
				decide(i)
			}
		})
	}
	running.Wait()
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
