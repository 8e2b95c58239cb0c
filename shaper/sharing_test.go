package shaper_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store"
	"github.com/throttle/throttle/shaper/store/filestore"
)

func sharing(s store.Store, texts ...string) shaper.Config {
	return shaper.Config{Limits: limits(texts...), Sharing: shaper.Sharing{Store: s}}
}

func sharedLimiter(t *testing.T, s store.Store, texts ...string) *shaper.Limiter {
	t.Helper()
	l, err := shaper.NewLimiterFrom(sharing(s, texts...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// takeOnce is a process that asks for n, and ends.
func takeOnce(s store.Store, limit string, n int) bool {
	l := must(shaper.NewLimiterFrom(sharing(s, limit)))
	defer l.Close()
	return l.AllowN(n)
}

func remaining(s store.Store) int64 {
	return peek(sharing(s)).Remaining.Units
}

func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// compete has n processes each run step over and over for d, and returns what
// each of them forwarded, and all of it in order of time.
func compete(config shaper.Config, n int, d time.Duration, step func(r *rig, i int)) (each [][]outcome, all []outcome) {
	each = make([][]outcome, n)
	start := time.Now()
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() {
			r := newRig(config)
			end := time.AfterFunc(d-time.Since(start), func() { _ = r.Close() })
			defer end.Stop()
			r.start = start
			for j := 0; time.Since(start) < d; j++ {
				step(r, j)
			}
			_ = r.Close()
			each[i] = slices.DeleteFunc(r.forwarded, func(o outcome) bool { return o.at >= d })
		})
	}
	group.Wait()
	all = slices.Concat(each...)
	slices.SortFunc(all, func(a, b outcome) int { return int(a.at - b.at) })
	return each, all
}

func between(t *testing.T, what string, got, least, most int) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s = %d, want %d to %d", what, got, least, most)
	}
}

func sendOne(r *rig, _ int) { r.send(1, packet{}) }

func TestShortLivedProcessesSpendExactlyTheQuota(t *testing.T) {
	for _, algorithm := range algorithms {
		bubble(t, algorithm, func(t *testing.T) {
			m, passed := &memory{roundTrip: ms / 5}, make(chan struct{}, 100)
			var group sync.WaitGroup
			for range 100 {
				group.Go(func() {
					if takeOnce(m, "25/h,"+algorithm, 1) {
						passed <- struct{}{}
					}
				})
			}
			group.Wait()
			want := 25
			if algorithm == "leaky" {
				want = 1
			}
			equal(t, "passed", len(passed), want)
		})
	}
}

func TestWaitersShareTheRateFairly(t *testing.T) {
	// The buckets' and the windows' allowances are those of the four promises.
	for limit, want := range map[string]struct{ least, most, inASecond int }{
		"2000/s,leaky":          {3980, 4001, 2021},
		"2000/s,token,burst=50": {4000, 4050, 2070},
		"2000/s,fixed":          {4000, 4000, 4000},
		"2000/s,sliding":        {3980, 4000, 4000},
		"2000/s,rolling":        {3800, 4000, 2000},
		"20/s,leaky":            {40, 40, 21},
	} {
		bubble(t, limit, func(t *testing.T) {
			m := &memory{roundTrip: ms / 5, ahead: 3 * time.Hour}
			config := sharing(m, limit)
			config.Block = true
			each, all := compete(config, 4, 2*time.Second, sendOne)
			between(t, "forwarded", len(all), want.least, want.most)
			between(t, "most in a second", mostWithin(all, time.Second-ms), 0, want.inASecond)
			for _, own := range each {
				between(t, "one's share", len(own), len(all)/5, len(all))
			}
		})
	}
}

func TestBulkAFarStoreAndUnevenSizesCostNoRate(t *testing.T) {
	for _, roundTrip := range []time.Duration{ms / 5, 2 * ms, 30 * ms} {
		for _, processes := range []int{1, 3} {
			bubble(t, fmt.Sprint(roundTrip, processes), func(t *testing.T) {
				config := sharing(&memory{roundTrip: roundTrip}, "200kB/s")
				config.Block = true
				_, all := compete(config, processes, 12*time.Second, func(r *rig, i int) { r.send(1, packet{size: int64(1 + i*i%1499)}) })
				var bytes int
				for _, o := range all {
					if o.at >= 2*time.Second {
						bytes += int(o.size)
					}
				}
				// Half a percent of 10 s is more than the trip that may straddle either end.
				between(t, "bytes in the last 10 s", bytes, 1_990_000, 2_010_000)
			})
		}
	}
}

func TestBulkAFloodIsDroppedAtFullSpeedWithFewTrips(t *testing.T) {
	for _, limit := range []string{"2000/s,token,burst=20", "2000/s,fixed", "2000/s,sliding", "2000/s,rolling"} {
		bubble(t, limit, func(t *testing.T) {
			m := &memory{roundTrip: ms / 10}
			var mu sync.Mutex
			var offered int
			_, all := compete(sharing(m, limit), 2, 2*time.Second, func(r *rig, _ int) {
				r.send(10, packet{})
				time.Sleep(ms)
				mu.Lock()
				defer mu.Unlock()
				offered += 10
			})
			between(t, "forwarded", len(all), 3930, 4020)
			between(t, "offered", offered, 26_000, 40_000)
			between(t, "swaps", int(m.swaps), 0, offered/10)
		})
	}
}

func TestTrafficUnderTheLimitIsNeverDropped(t *testing.T) {
	for name, queue := range map[string]shaper.Cost{"policing": {}, "a short queue": {Units: 2}} {
		bubble(t, name, func(t *testing.T) {
			config := sharing(&memory{roundTrip: ms / 100}, "5000/s,token,burst=400")
			config.Queue = queue
			compete(config, 2, 2*time.Second, func(r *rig, _ int) {
				r.send(90, packet{}) // clumps leave part of each lease unused
				equal(t, "dropped", r.Stats().Dropped.Units, 0)
				time.Sleep(40*ms + 1)
			})
		})
	}
}

func TestWhatIsNotSpentGoesBack(t *testing.T) {
	for _, algorithm := range []string{"token", "fixed", "sliding", "rolling"} {
		bubble(t, algorithm, func(t *testing.T) {
			m := new(memory)
			l := sharedLimiter(t, m, "10000/year,"+algorithm)
			for range 30 {
				l.Allow()
			}
			equal(t, "its own view", l.Remaining(), 9970)
			time.Sleep(20 * ms)
			equal(t, "after the lease", remaining(m), 9970)
			for range 30 {
				l.Allow()
			}
			equal(t, "too many", l.AllowN(9999), false)
			_ = l.Close()
			equal(t, "after Close", remaining(m), 9940)
		})
	}
}

func TestASecondCloseWaitsForTheHandBack(t *testing.T) {
	for name, open := range map[string]func(shaper.Config) (allow func(), closer io.Closer){
		"Limiter": func(c shaper.Config) (func(), io.Closer) {
			l := must(shaper.NewLimiterFrom(c))
			return func() { l.Allow() }, l
		},
		"Keyed": func(c shaper.Config) (func(), io.Closer) {
			k := must(shaper.NewKeyedFrom(c))
			return func() { k.Allow("a") }, k
		},
		"Shaper": func(c shaper.Config) (func(), io.Closer) {
			r := newRig(c)
			return func() { r.send(1, packet{}) }, r
		},
	} {
		bubble(t, name, func(t *testing.T) {
			m := &memory{roundTrip: 2 * ms}
			allow, closer := open(sharing(m, "10000/year,token"))
			for range 30 {
				allow()
			}
			calls, _ := m.during(func() {
				go closer.Close()
				synctest.Wait()
				equal(t, "Close", closer.Close(), nil)
			})
			equal(t, "hand-backs", calls, 1)
		})
	}
}

func TestACancelledWaitHandsBackItsBooking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := new(memory)
		l := sharedLimiter(t, m, "1/s,leaky")
		l.Allow()
		equal(t, "Wait", l.Wait(cancelAfter(t, 990*ms), 1), context.Canceled)
		_ = l.Close()
		equal(t, "early", takeOnce(m, "1/s", 1), false)
		time.Sleep(10 * ms)
		equal(t, "on time", takeOnce(m, "1/s", 1), true)
	})
}

func TestWithLocalKeysTheTotalIsShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := new(memory)
		config := sharing(m, "2/h,local")
		config.Total = limits("5/h")
		first, second := newRig(config, byKey), newRig(config, byKey)
		for _, r := range []*rig{first, second} {
			r.send(50, packet{key: "flood"})
			r.send(1, packet{key: "quiet"})
			defer r.Close()
		}
		equal(t, "first", len(first.forwarded), 3)
		equal(t, "second", len(second.forwarded), 2)
	})
}

func TestAStoreRemembersItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := filestore.New(filepath.Join(t.TempDir(), "state"))
		sharedLimiter(t, s, "5/min,fixed", "9/h,token").Allow()
		equal(t, "adopted", fmt.Sprint(sharedLimiter(t, s, "9/h", "5/min").Limits()), "[5/min,fixed 9/h,token,burst=9]")
		for _, other := range [][]string{{"5/min"}, {"5/min,rolling", "9/h"}, {"6/min", "9/h"}, {"5/min", "9/h,burst=2"}} {
			_, err := shaper.NewLimiterFrom(sharing(s, other...))
			if !errors.As(err, new(*shaper.ConflictError)) || !strings.Contains(err.Error(), "5/min,fixed") || !strings.Contains(err.Error(), other[0]) {
				t.Errorf("%v: %v", other, err)
			}
		}
		time.Sleep(time.Hour)
		equal(t, "replaced at rest", sharedLimiter(t, s, "7/min").Allow(), true)
		equal(t, "Refill", shaper.Refill(sharing(s, "3/min")), nil)
		equal(t, "replaced by Refill", remaining(s), 3)
	})
}

func TestUpdateAndResetReachEveryProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := new(memory)
		waiter, operator, idle := sharedLimiter(t, m, "1/h,leaky"), sharedLimiter(t, m, "1/h"), sharedLimiter(t, m, "1/h")
		waiter.Allow()
		for _, change := range []func(){operator.Reset, func() { _ = operator.Update(limits("1000/s")...) }} {
			start := time.Now()
			time.AfterFunc(time.Second, change)
			equal(t, "Wait", waiter.Wait(t.Context(), 1), nil)
			between(t, "ms waited", int(time.Since(start)/ms), 1000, 1251)
		}
		time.Sleep(time.Minute) // the store forgets, and the idle one brings back the old limit
		idle.Allow()
		waiter.Allow()
		equal(t, "in force", fmt.Sprint(peek(sharing(m)).Limits), "[1000/s,leaky]")
	})
}

func TestAClockStepNeitherLocksOutNorRefillsTwice(t *testing.T) {
	for _, algorithm := range algorithms {
		bubble(t, algorithm, func(t *testing.T) {
			m, limit := new(memory), "1/min,"+algorithm
			equal(t, "first", takeOnce(m, limit, 1), true)
			m.ahead = -1000*time.Hour - 17*time.Second
			equal(t, "just after a step back", takeOnce(m, limit, 1), false)
			time.Sleep(61 * time.Second)
			equal(t, "a period later", takeOnce(m, limit, 1), true)
			m.ahead = 1000 * time.Hour
			equal(t, "after a step forward", takeOnce(m, limit, 1), true)
			equal(t, "and again", takeOnce(m, limit, 1), false)
		})
	}
}

func TestAStoreMayForgetOnlyWhatIsAtRest(t *testing.T) {
	for algorithm, rests := range map[string]float64{"token": 12, "leaky": 12, "fixed": 60, "sliding": 60, "rolling": 60} {
		bubble(t, algorithm, func(t *testing.T) {
			m := new(memory)
			takeOnce(m, "5/min,"+algorithm, 1)
			equal(t, "seconds kept", time.Until(m.records[store.Main].expires).Round(ms).Seconds(), rests+1)
		})
	}
}

func TestWaitersOutlastAnOutage(t *testing.T) {
	for name, queue := range map[string]shaper.Cost{"blocking": {}, "queueing": {Units: 100}} {
		bubble(t, name, func(t *testing.T) {
			m, news := new(memory), make(chan error, 9)
			config := sharing(m, "10/s,rolling")
			config.Block, config.Queue, config.Sharing.Notify = queue.Units == 0, queue, func(err error) { news <- err }
			r := newRig(config)
			defer r.Close()
			time.AfterFunc(1100*ms, m.crash)
			time.AfterFunc(1600*ms, m.recover) // empty, yet that second's ten stay spent
			r.send(40, packet{})
			equal(t, "Drain", r.Drain(t.Context()), nil)
			equal(t, "forwarded", len(r.forwarded), 40)
			equal(t, "most in a second", mostWithin(r.forwarded, time.Second), 10)
			equal(t, "notices", len(news), 2)
			equal(t, "first notice", <-news, errDown)
		})
	}
}

func TestWhatCannotWaitForTheStore(t *testing.T) {
	for name, c := range map[string]struct {
		fallback       []shaper.Limit
		queue          int64
		passed, blamed int64
	}{
		"is dropped":        {blamed: 10},
		"overflows a queue": {queue: 4, blamed: 6},
		"has a fallback":    {fallback: limits("3/h"), passed: 3},
	} {
		bubble(t, name, func(t *testing.T) {
			m := &memory{down: true}
			config := sharing(m, "100/h,token")
			config.Sharing.Fallback, config.Queue.Units = c.fallback, c.queue
			r := newRig(config)
			defer r.Close()
			r.send(10, packet{})
			stats := r.Stats()
			equal(t, "forwarded", stats.Forwarded.Units, c.passed)
			equal(t, "dropped for the store", stats.DroppedBy[shaper.ReasonStore], c.blamed)
			equal(t, "StoreErr", stats.StoreErr, errDown)
			equal(t, "Update", r.Update(limits("1/s")...), errDown)

			m.recover()
			time.Sleep(time.Second)
			r.send(10, packet{})
			equal(t, "forwarded afterwards", r.Stats().Forwarded.Units, c.passed+c.queue+10)
		})
	}
}

func TestAHungStoreHoldsUpNeitherStatsNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := new(memory)
		config := sharing(m, "100/s")
		config.Block = true
		r := newRig(config)
		m.with(func() { m.hung = true })
		go r.send(1, packet{})
		time.Sleep(100 * ms)
		equal(t, "queued", r.Stats().Queued.Units, 1)
		_ = r.Close()
		equal(t, "dropped", r.Stats().DroppedBy[shaper.ReasonClosed], 1)
		between(t, "ms in all", int(time.Since(r.start)/ms), 100, 600)
		time.Sleep(time.Minute) // for the trip to time out
	})
}

func TestAStalledOutputEarnsNoSecondSharedBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := new(memory)
		r := newRig(sharing(m, "50/s,token"), func(h *shaper.Hooks[packet]) { h.Flush = func() { time.Sleep(5 * time.Second) } })
		defer r.Close()
		r.HandleBatch(make([]packet, 50))
		synctest.Wait()
		equal(t, "remaining", remaining(m), 0)
	})
}

// The file was written by the first release, and must never be written again.
const goldenState = "../testdata/state/format-1"

func TestAStateFileOfFormat1StillOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "state")
		equal(t, "copying", os.WriteFile(path, must(os.ReadFile(goldenState)), 0o600), nil)
		time.Sleep(10 * time.Minute) // the fake clock starts where the file's story does
		l := sharedLimiter(t, filestore.New(path), "10/h", "20/day", "30/day", "40/week", "1/min")
		equal(t, "limits", fmt.Sprint(l.Limits()), "[10/h,rolling,slots=20 20/day,fixed 30/day,sliding 40/week,token,burst=12 1/min,leaky]")
		// It took 4 at 0:00 and 3 at 0:05. The first four leave view at 1:00.
		equal(t, "Next(3)", l.Next(3), 0)
		equal(t, "Next(4)", l.Next(4), 50*time.Minute)
		equal(t, "Next(6)", l.Next(6), 4*time.Hour+2*time.Minute) // a token takes 4h12m
		equal(t, "Wait(12)", waitTold(t, l, 12), 29*time.Hour+14*time.Minute)
	})
}

func FuzzStoredState(f *testing.F) {
	for _, algorithm := range algorithms {
		m := new(memory)
		takeOnce(m, "9/h,"+algorithm, 1)
		f.Add(m.records[store.Main].state)
	}
	f.Add([]byte(`{"limits":[{"limit":"9/h,rolling,slots=20","used":-1,"slots":[[1,9223372036854775807],[2,1]]}]}`))
	f.Fuzz(func(t *testing.T, state []byte) {
		m := &memory{swaps: 1, records: map[string]memoryRecord{store.Main: {state, 1, time.Now().Add(time.Hour)}}}
		l, err := shaper.NewLimiterFrom(sharing(m, "9/h"))
		if err != nil {
			if !errors.Is(err, store.ErrUnusable) || m.swaps != 1 {
				t.Errorf("%v, after %d swaps", err, m.swaps-1)
			}
			return
		}
		defer l.Close()
		if l.Allow(); l.Next(9) < 0 || l.Remaining() < 0 {
			t.Errorf("Next = %v, Remaining = %d", l.Next(9), l.Remaining())
		}
	})
}
