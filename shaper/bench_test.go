package shaper_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sethvargo/go-limiter/memorystore"
	"golang.org/x/time/rate"

	"github.com/throttle/throttle/shaper"
)

// A contender is one side of a comparison.
type contender struct {
	name  string
	round func() (nanosPerCall float64)
}

// compareWithPeers reports the median time of each side, and the ratio of the
// fastest peer's to ours. In each iteration every side has one round, so that a
// change in the machine's speed falls on all alike: -benchtime 5x is five rounds.
func compareWithPeers(b *testing.B, ours func() float64, peers ...contender) {
	var ourTimes []float64
	peerTimes := make([][]float64, len(peers))
	for b.Loop() {
		ourTimes = append(ourTimes, ours())
		for i, peer := range peers {
			peerTimes[i] = append(peerTimes[i], peer.round())
		}
	}
	median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }
	fastest := math.Inf(1)
	for i, peer := range peers {
		b.ReportMetric(median(peerTimes[i]), peer.name+"-ns/op")
		fastest = min(fastest, median(peerTimes[i]))
	}
	b.ReportMetric(median(ourTimes), "ns/op")
	b.ReportMetric(fastest/median(ourTimes), "ratio")
}

const callsPerRound = 1_000_000

// roundOf shares a round's calls among some goroutines.
func roundOf(goroutines int, call func(i int)) func() (nanosPerCall float64) {
	return func() float64 {
		var running sync.WaitGroup
		start, each := time.Now(), callsPerRound/goroutines
		for g := range goroutines {
			running.Go(func() {
				for i := g * each; i < (g+1)*each; i++ {
					call(i)
				}
			})
		}
		running.Wait()
		return float64(time.Since(start)) / callsPerRound
	}
}

// reportAllocations stands in for b.ReportAllocs, which would count the peers' too.
// It keeps two decimals, which leaves out the allocations of starting a round.
func reportAllocations(b *testing.B, round func() float64) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	round()
	runtime.ReadMemStats(&after)
	b.ReportMetric(float64(100*(after.Mallocs-before.Mallocs)/callsPerRound)/100, "allocs/call")
}

func BenchmarkLimiterAllow(b *testing.B) {
	for _, load := range []struct {
		name      string
		perSecond int
	}{{"allowing", 1e9}, {"refusing", 1000}} {
		for _, c := range []struct {
			algorithm  string
			goroutines int
		}{{"token", 1}, {"token", 2}, {"leaky", 1}, {"fixed", 1}, {"sliding", 1}, {"rolling", 1}} {
			b.Run(fmt.Sprintf("%s/%s/goroutines=%d", load.name, c.algorithm, c.goroutines), func(b *testing.B) {
				ours := must(shaper.NewLimiter(must(shaper.ParseLimit(fmt.Sprintf("%d/s,%s", load.perSecond, c.algorithm)))))
				theirs := rate.NewLimiter(rate.Limit(load.perSecond), load.perSecond)
				round := roundOf(c.goroutines, func(int) { ours.Allow() })
				compareWithPeers(b, round, contender{"x/time/rate", roundOf(c.goroutines, func(int) { theirs.Allow() })})
				reportAllocations(b, round)
			})
		}
	}
}

func BenchmarkKeyedAllow(b *testing.B) {
	for _, order := range []string{"random", "in-turn"} {
		keys := addressesOfCalls(order == "random")
		for _, load := range []struct {
			name      string
			perMinute int
		}{{"allowing", 1e6}, {"refusing", 5}} {
			for goroutines := 1; goroutines <= 2; goroutines++ {
				b.Run(fmt.Sprintf("%s/%s/goroutines=%d", load.name, order, goroutines), func(b *testing.B) {
					compareKeyed(b, keys, load.perMinute, goroutines)
				})
			}
		}
	}
}

func compareKeyed(b *testing.B, keys []string, perMinute, goroutines int) {
	ours := must(shaper.NewKeyed(must(shaper.ParseLimit(fmt.Sprintf("%d/min,token", perMinute)))))
	round := roundOf(goroutines, func(i int) { ours.Allow(keys[i]) })

	ctx := b.Context()
	store := must(memorystore.New(&memorystore.Config{Tokens: uint64(perMinute), Interval: time.Minute}))
	defer store.Close(ctx)
	var limiters sync.Map
	compareWithPeers(b, round,
		contender{"go-limiter", roundOf(goroutines, func(i int) { _, _, _, _, _ = store.Take(ctx, keys[i]) })},
		contender{"sync.Map+x/time/rate", roundOf(goroutines, func(i int) {
			l, ok := limiters.Load(keys[i])
			if !ok {
				l, _ = limiters.LoadOrStore(keys[i], rate.NewLimiter(rate.Limit(perMinute)/60, perMinute))
			}
			l.(*rate.Limiter).Allow()
		})})
	reportAllocations(b, round)
}

// addressesOfCalls returns one of 131,072 keys for each call of a round. Asked in
// turn, they are visited in the order of their allocation, which the processor can prefetch.
func addressesOfCalls(atRandom bool) []string {
	const count = 1 << 17
	addresses := make([]string, count)
	for i, n := range rand.New(rand.NewPCG(1, 1)).Perm(count) {
		addresses[i] = fmt.Sprintf("10.%d.%d.%d", n>>16, n>>8&255, n&255)
	}
	keys, random := make([]string, callsPerRound), rand.New(rand.NewPCG(2, 2))
	for i := range keys {
		n := i % count
		if atRandom {
			n = random.IntN(count)
		}
		// Each request brings its own copy of its key, as in a server.
		keys[i] = strings.Clone(addresses[n])
	}
	return keys
}

func BenchmarkHandle(b *testing.B) {
	s := must(shaper.NewTokenBucket(1e9, time.Second, func(int) {}, nil))
	for b.Loop() {
		s.Handle(1)
	}
}
