package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store/redisstore"
)

const (
	keyedCallers = 64
	keyedKeys    = 10_000
	// keyedRate is more than a key is offered, so every decision is a write.
	keyedRate = 100
)

// keyedDecisions sets Keyed beside redis_rate, which runs a token bucket in Lua.
func (r *redisServer) keyedDecisions() error {
	const work = "`Keyed` on Redis, 64 goroutines over 10,000 keys"
	if !r.wants(work) {
		return nil
	}
	var ours, theirs []float64
	for round := range r.rounds {
		name := "keyed" + strconv.Itoa(round)
		our, errOurs := r.ourKeyedRate(name)
		their, errTheirs := r.theirKeyedRate(name)
		if err := cmp.Or(errOurs, errTheirs); err != nil {
			return err
		}
		ours = append(ours, our)
		theirs = append(theirs, their)
	}
	r.add(row{work, moreIsBetter("decisions/s"), percentile(ours, 50), "redis_rate", percentile(theirs, 50), timesPeer(2)})
	return nil
}

func (r *redisServer) ourKeyedRate(name string) (float64, error) {
	store, err := redisstore.Open(r.url(name), "")
	if err != nil {
		return 0, err
	}
	defer store.Close()
	keyed, err := shaper.NewKeyed(shaper.Limit{Count: keyedRate, Period: time.Second}, shaper.Sharing{Store: store})
	if err != nil {
		return 0, err
	}
	defer keyed.Close()
	return allowedPerSecond("", func(key string) bool { return keyed.Allow(key).OK })
}

func (r *redisServer) theirKeyedRate(name string) (float64, error) {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + r.port, PoolSize: keyedCallers})
	defer client.Close()
	limiter := redis_rate.NewLimiter(client)
	return allowedPerSecond(name, func(key string) bool {
		result, err := limiter.Allow(context.Background(), key, redis_rate.PerSecond(keyedRate))
		return err == nil && result.Allowed == 1
	})
}

// allowedPerSecond has the callers ask about random keys for a second.
func allowedPerSecond(prefix string, allow func(key string) bool) (float64, error) {
	keys := make([]string, keyedKeys)
	for i := range keys {
		keys[i] = prefix + "client-" + strconv.Itoa(i)
	}
	var allowed, refused atomic.Int64
	var over atomic.Bool
	var callers sync.WaitGroup
	start := time.Now()
	time.AfterFunc(time.Second, func() { over.Store(true) })
	for range keyedCallers {
		callers.Go(func() {
			for !over.Load() {
				if allow(keys[rand.N(keyedKeys)]) {
					allowed.Add(1)
				} else {
					refused.Add(1)
				}
			}
		})
	}
	callers.Wait()
	if refused.Load() > 0 {
		return 0, errors.New("a key was refused under its limit")
	}
	return float64(allowed.Load()) / time.Since(start).Seconds(), nil
}
