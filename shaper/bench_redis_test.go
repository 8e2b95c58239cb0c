package shaper_test

import (
	"math/rand/v2"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store/redisstore"
	"github.com/throttle/throttle/shaper/store/storetest"
)

// BenchmarkRedisAllow sets a shared Limiter beside the least that asking Redis
// for each call could cost: one client's round trip for an INCR.
func BenchmarkRedisAllow(b *testing.B) {
	if _, err := exec.LookPath("redis-benchmark"); err != nil {
		b.Skip("redis-benchmark is not installed")
	}
	server := storetest.StartRedis(b)
	store := must(redisstore.Open(server.URL("allow"), ""))
	defer store.Close()
	ours := must(shaper.NewLimiter(shaper.Limit{Count: 1e9, Period: time.Second}, shaper.Sharing{Store: store}))
	defer ours.Close()

	host, port, _ := net.SplitHostPort(server.Addr)
	roundTrip := func() float64 {
		report := must(exec.Command("redis-benchmark", "-h", host, "-p", port, "-c", "1", "-t", "incr", "-n", "10000", "--csv").Output())
		_, figures, _ := strings.Cut(string(report), `"INCR","`)
		perSecond, _, _ := strings.Cut(figures, `"`)
		return 1e9 / must(strconv.ParseFloat(perSecond, 64))
	}
	refused := 0
	compareWithPeers(b, roundOf(1, func(int) {
		if !ours.Allow() {
			refused++
		}
	}), contender{"INCR", roundTrip})
	if refused > 0 {
		b.Errorf("%d calls were refused under the limit", refused)
	}
}

const redisCallers = 64

// BenchmarkRedisKeyed sets Keyed beside redis_rate, which runs a token bucket in Lua.
func BenchmarkRedisKeyed(b *testing.B) {
	const perSecond = 100 // more than a key is offered, so every decision is a write
	server, ctx := storetest.StartRedis(b), b.Context()
	rounds := 0 // each has keys of its own
	ours := func() float64 {
		rounds++
		store := must(redisstore.Open(server.URL("keyed"+strconv.Itoa(rounds)), ""))
		defer store.Close()
		keyed := must(shaper.NewKeyed(shaper.Limit{Count: perSecond, Period: time.Second}, shaper.Sharing{Store: store}))
		defer keyed.Close()
		return askAboutRandomKeys(b, "", func(key string) bool { return keyed.Allow(key).OK })
	}
	theirs := func() float64 {
		client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: redisCallers})
		defer client.Close()
		limiter := redis_rate.NewLimiter(client)
		return askAboutRandomKeys(b, strconv.Itoa(rounds), func(key string) bool {
			result, err := limiter.Allow(ctx, key, redis_rate.PerSecond(perSecond))
			return err == nil && result.Allowed == 1
		})
	}
	compareWithPeers(b, ours, contender{"redis_rate", theirs})
}

// askAboutRandomKeys has the callers ask about 10,000 keys for a second.
func askAboutRandomKeys(b *testing.B, prefix string, allow func(key string) bool) (nanosPerCall float64) {
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = prefix + "client-" + strconv.Itoa(i)
	}
	var calls atomic.Int64
	var over atomic.Bool
	var callers sync.WaitGroup
	start := time.Now()
	time.AfterFunc(time.Second, func() { over.Store(true) })
	for range redisCallers {
		callers.Go(func() {
			for ; !over.Load(); calls.Add(1) {
				if !allow(keys[rand.N(len(keys))]) {
					b.Error("a key was refused under its limit")
					return
				}
			}
		})
	}
	callers.Wait()
	return float64(time.Since(start)) / float64(calls.Load())
}
