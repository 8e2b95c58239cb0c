package shaper_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store"
	"github.com/throttle/throttle/shaper/store/filestore"
	"github.com/throttle/throttle/shaper/store/storetest"
)

var one = shaper.Cost{Units: 1}

func peek(config shaper.Config) shaper.Quota {
	return must(shaper.Peek(context.Background(), config, one))
}

// take waits for at most timeout.
func take(config shaper.Config, cost shaper.Cost, timeout time.Duration) (shaper.Quota, bool, error) {
	start := time.Now()
	config.Block = timeout > 0
	return shaper.Take(context.Background(), config, cost, func(shaper.Quota) time.Duration { return timeout - time.Since(start) })
}

func taken(config shaper.Config, timeout time.Duration) bool {
	_, ok, err := take(config, one, timeout)
	return must(ok, err)
}

func forKey(key string, config shaper.Config) shaper.Config {
	config.Sharing.Key = key
	return config
}

func TestWaitingTakesAreEvenlySpacedUnderAMinute(t *testing.T) {
	for limit, want := range map[string]time.Duration{"10/s": 400 * ms, "10/s,rolling": 0, "10/min": 0} {
		bubble(t, limit, func(t *testing.T) {
			m, start := new(memory), time.Now()
			for range 5 {
				taken(sharing(m, limit), time.Hour)
			}
			equal(t, "time for five", time.Since(start).Round(ms), want)
		})
	}
}

func TestTakeGivesUpAtOnceIfItsTurnIsTooFar(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		config, start := sharing(new(memory), "1/h"), time.Now()
		taken(config, 0)
		quota, ok, err := take(config, one, 3*time.Second)
		equal(t, "taken", must(ok, err), false)
		equal(t, "Next", quota.Next, time.Hour)
		equal(t, "time spent", time.Since(start), 0)
		equal(t, "with time enough", taken(config, 61*time.Minute), true)
	})
}

func TestTakeChargesCallsAndTokensTogether(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		config := sharing(new(memory), "60/min", "1000 tokens/min")
		for _, want := range []bool{true, true, false} {
			_, ok, err := take(config, shaper.Cost{Units: 1, Tokens: 400}, 0)
			equal(t, "taken", must(ok, err), want)
		}
		left := peek(config).Remaining
		equal(t, "calls", left.Units, 58)
		equal(t, "tokens", left.Tokens, 200)
	})
}

func TestALongLineSleepsAndKeepsTheRate(t *testing.T) {
	for limit, length := range map[string]time.Duration{"10/s": 19900 * ms, "1/h": 0} {
		bubble(t, limit, func(t *testing.T) {
			m, start := &memory{roundTrip: ms / 5}, time.Now()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			config := sharing(m, limit)
			config.Block = true
			var group sync.WaitGroup
			var order []int
			for i := range 200 {
				group.Go(func() {
					if _, ok, _ := shaper.Take(ctx, config, one, func(shaper.Quota) time.Duration { return shaper.Never }); ok {
						m.with(func() { order = append(order, i) })
					}
				})
				time.Sleep(5 * ms)
			}
			calls, _ := m.during(func() { time.Sleep(10 * time.Second) })
			between(t, "round trips a second", calls/10, 1, 150)
			if length == 0 {
				cancel()
			}
			group.Wait()
			if length > 0 {
				equal(t, "time for all", time.Since(start).Round(100*ms), length)
				for place, arrival := range order {
					between(t, "a place in the line", place, arrival-2, arrival+2)
				}
			}
		})
	}
}

func TestALimitSetOnPurposeWinsUntilItHasRested(t *testing.T) {
	for _, key := range []string{"", "alice"} {
		bubble(t, key, func(t *testing.T) {
			m := new(memory)
			job := forKey(key, sharing(m, "10/s"))
			var told []shaper.Limit
			job.Sharing.Adopted = func(limits []shaper.Limit) { told = limits }
			taken(job, time.Hour)
			equal(t, "Refill", shaper.Refill(forKey(key, sharing(m, "5/s"))), nil)
			start := time.Now()
			for range 6 {
				taken(job, time.Hour)
			}
			equal(t, "time for six", time.Since(start).Round(ms), time.Second)
			shows(t, "told", told, "[5/s,leaky]")
			time.Sleep(55 * time.Second)
			shows(t, "after a pause", peek(job).Limits, "[5/s,leaky]")
			time.Sleep(10 * time.Second)
			taken(job, time.Hour)
			shows(t, "after a rest", peek(job).Limits, "[10/s,leaky]")
		})
	}
}

func TestALimitSetInAdvanceGetsItsFirstUsersAlgorithm(t *testing.T) {
	for timeout, want := range map[time.Duration]string{0: "[5/s,rolling,slots=20]", time.Hour: "[5/s,leaky]"} {
		bubble(t, want, func(t *testing.T) {
			m := new(memory)
			equal(t, "Refill", shaper.Refill(sharing(m, "5/s")), nil)
			taken(sharing(m), timeout)
			shows(t, "limits", peek(sharing(m)).Limits, want)
		})
	}
}

func TestAHoldStopsEveryone(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := new(memory)
		equal(t, "Hold, with no limit yet", shaper.Hold(sharing(m), 30*time.Second), nil)
		equal(t, "a shorter Hold", shaper.Hold(sharing(m), time.Second), nil)
		running, keyed := sharedLimiter(t, m, "100/s"), sharedKeyed(t, m, "100/s")
		equal(t, "Allow", running.Allow(), false)
		equal(t, "a key", keyed.Allow("a"), shaper.Decision{Limit: 100, Reset: 30 * time.Second, RetryAfter: 30 * time.Second})
		equal(t, "a key's take", taken(forKey("a", sharing(m)), 0), false)
		equal(t, "Held", peek(sharing(m)).Held, true)
		start := time.Now()
		equal(t, "Wait", running.Wait(t.Context(), 1), nil)
		equal(t, "time waited", time.Since(start), 30*time.Second)

		equal(t, "Hold of a key", shaper.Hold(forKey("a", sharing(m)), time.Hour), nil)
		equal(t, "that key", keyed.Allow("a").OK, false)
		equal(t, "another", keyed.Allow("b").OK, true)
		equal(t, "Refill", shaper.Refill(sharing(m)), nil)
		time.Sleep(time.Second)
		equal(t, "that key, after it", keyed.Allow("a").OK, true)
	})
}

func TestAStoreWithNoLimitSaysSo(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		for _, key := range []string{"", "a"} {
			_, _, err := take(forKey(key, sharing(new(memory))), one, 0)
			equal(t, "ErrNoLimit", errors.Is(err, shaper.ErrNoLimit), true)
		}
	})
}

func TestAFlushedStoreIsPutBack(t *testing.T) {
	for name, newcomers := range map[string]int64{"by an idle process": 0, "on top of a newcomer's": 2} {
		bubble(t, name, func(t *testing.T) {
			m := &memory{roundTrip: ms / 5}
			idle, other := sharedLimiter(t, m, "10/h"), sharedLimiter(t, m, "10/h")
			idle.AllowN(3)
			other.AllowN(3)
			time.Sleep(time.Minute)
			m.flush()
			for range newcomers {
				taken(sharing(m, "10/h"), 0)
			}
			time.Sleep(2 * time.Second)
			equal(t, "remaining", remaining(m), 4-newcomers)
		})
	}
}

func TestAResetIsNotTakenForALoss(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := new(memory)
		idle := sharedLimiter(t, m, "5/h")
		idle.AllowN(5)
		equal(t, "Refill", shaper.Refill(sharing(m)), nil)
		time.Sleep(time.Minute)
		equal(t, "remaining", idle.Remaining(), 5)
		calls, _ := m.during(func() { time.Sleep(time.Minute) })
		equal(t, "round trips at rest", calls, 0)
	})
}

func TestAStoreThatTakesNoWritesStaysAway(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m, news := new(memory), make(chan error, 99)
		config := sharing(m, "100/s")
		config.Sharing.Notify = func(err error) { news <- err }
		l := must(shaper.NewLimiterFrom(config))
		defer l.Close()
		m.with(func() { m.readOnly = true })
		for range 20 {
			l.Allow()
			time.Sleep(100 * ms)
		}
		equal(t, "notices", len(news), 1)
	})
}

// Both were written by the first release's take -r 10/h -r 20/day,token -n 7.
func TestQuotaSpentUnderFormat1StaysSpent(t *testing.T) {
	file := must(os.ReadFile("../testdata/state/format-1-take"))
	hash := must(os.ReadFile("../testdata/state/format-1-redis.json"))
	for name, open := range map[string]func(*testing.T) store.Store{
		"a file": func(t *testing.T) store.Store {
			path := filepath.Join(t.TempDir(), "state")
			equal(t, "copying", os.WriteFile(path, file, 0o600), nil)
			return filestore.New(path)
		},
		"Redis": func(t *testing.T) store.Store {
			m := new(memory)
			storetest.Put(t, m, store.Main, hash)
			return m
		},
	} {
		bubble(t, name, func(t *testing.T) {
			time.Sleep(time.Until(time.Unix(1_799_068_200, 0))) // a minute after they were written
			config := sharing(open(t), "10/h", "20/day")
			for _, want := range []bool{true, true, true, false} {
				equal(t, "taken", taken(config, 0), want)
			}
			shows(t, "limits", peek(config).Limits, "[10/h,rolling,slots=20 20/day,token,burst=20]")
		})
	}
}
