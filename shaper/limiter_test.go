package shaper_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
)

var (
	algorithms = []string{"token", "leaky", "fixed", "sliding", "rolling"}
	bursty     = []string{"token", "fixed", "sliding", "rolling"}
)

func TestTimeNeverMovesBack(t *testing.T) {
	for _, a := range algorithms {
		l := limiter("5/s," + a)
		spend(l, epoch)
		equal(t, a+" an hour earlier", spend(l, epoch.Add(-time.Hour)), 0)
		equal(t, a+" at the same time again", spend(l, epoch), 0)
		equal(t, a+" locked out", l.AllowAt(epoch.Add(2*time.Second), 1), true)
	}
}

func TestExtremesSaturate(t *testing.T) {
	for _, a := range algorithms {
		l := limiter("1/year," + a)
		equal(t, a+" first wait", l.Wait(t.Context(), math.MaxInt), nil)
		equal(t, a+" a century into the debt", l.AllowAt(time.Now().AddDate(100, 0, 0), 1), false)

		l = limiter("9223372036854775807/ns," + a)
		equal(t, a+" everything", l.AllowAt(epoch, math.MaxInt), true)
		equal(t, a+" one more", l.AllowAt(epoch, 1), false)
		equal(t, a+" far in the future", l.AllowAt(time.Unix(1<<40, 0), math.MaxInt), true)
		equal(t, a+" a negative cost", l.AllowN(-1), false)
	}
}

func TestIntervalsAreNotRounded(t *testing.T) {
	for text, want := range map[string]int{"80000/s": 80, "3/7us": 428, "7/ns": 7_000_000} {
		l := limiter(text+",burst=10000000", shaper.StartEmpty())
		start := epoch.AddDate(100, 0, 0)
		l.AllowAt(start, 10_000_000)
		equal(t, text+" earns too much in 1 ms", l.AllowAt(start.Add(ms), want+1), false)
		equal(t, text+" earns enough in 1 ms", l.AllowAt(start.Add(ms), want), true)
	}
}

func TestWaitsDoNotDrift(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := limiter("3/s,leaky"), time.Now()
		for range 3001 {
			equal(t, "error", l.Wait(t.Context(), 1), nil)
		}
		equal(t, "3,000 gaps", time.Since(start), 1000*time.Second)
	})
}

func TestRefusalSpendsNothing(t *testing.T) {
	for _, a := range bursty {
		l := limiter("5/s," + a)
		l.AllowAt(epoch, 3)
		equal(t, a+" five of two", l.AllowAt(epoch, 5), false)
		equal(t, a+" what remains", spend(l, epoch), 2)
	}
}

func TestAllLimitsOrNone(t *testing.T) {
	l := limiter("2/s,fixed", limits("5/h,fixed")[0])
	for second, want := range []int{2, 2, 1, 0} {
		equal(t, "passed", spend(l, epoch.Add(time.Duration(second)*time.Second)), want)
	}
}

func TestRestEarnsExactlyOneBurst(t *testing.T) {
	for _, a := range bursty {
		l := limiter("7/s," + a)
		l.AllowAt(epoch, 1)
		equal(t, a+" after a rest", spend(l, epoch.Add(time.Hour)), 7)
		equal(t, a+" just after that", spend(l, epoch.Add(time.Hour+1)), 0)
	}
}

func TestStartEmptyAndReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, a := range bursty {
			full, empty := limiter("5/s,"+a), limiter("5/s,"+a, shaper.StartEmpty())
			equal(t, a+" at the start", empty.Remaining(), 0)
			time.Sleep(2 * time.Second)
			equal(t, a+" later", empty.Remaining(), empty.Capacity())
			full.AllowN(5)
			full.Reset()
			empty.Reset()
			equal(t, a+" reset", [2]int64{full.Remaining(), empty.Remaining()}, [2]int64{5, 0})
		}
	})
}

func TestOversizePassesAtRestAndLeavesADebt(t *testing.T) {
	for a, owed := range map[string]time.Duration{"token": 2100 * ms, "leaky": 3 * time.Second, "fixed": 3 * time.Second, "rolling": 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			l := limiter("10/s," + a)
			equal(t, a+" without waiting", l.AllowN(30), a == "leaky")
			l.Reset()
			equal(t, a+" error", l.Wait(t.Context(), 30), nil)
			equal(t, a+" debt", l.Next(1), owed)
		})
	}
}

func TestUpdateCarriesTheStateOver(t *testing.T) {
	for _, c := range []struct {
		from, to  string
		spent     int
		remaining int64
	}{
		{"10/s", "100/s", 4, 6},
		{"10/s", "8/s", 4, 6},
		{"10/s", "3/s", 4, 3},
		{"10/s", "3/s", 10, 0},
		{"10/s,fixed", "100/s,fixed", 4, 96},
		{"10/s,sliding", "3/s,sliding", 4, 0},
		{"10/s,rolling", "20/min,rolling", 4, 16},
		{"10/s,token", "20/s,fixed", 4, 16},
		{"unlimited", "5/s", 4, 5},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := limiter(c.from)
			l.AllowN(c.spent)
			equal(t, "error", l.Update(limits(c.to)...), nil)
			equal(t, c.from+" to "+c.to, l.Remaining(), c.remaining)
		})
	}
	synctest.Test(t, func(t *testing.T) {
		l := limiter("10/s")
		equal(t, "error", l.Wait(t.Context(), 30), nil)
		equal(t, "error", l.Update(limits("100/s")...), nil)
		equal(t, "a debt of 20 at the new rate", l.Next(1), 210*ms)
	})
}

func TestRaisingALimitAndLoweringItAgainChangesNothing(t *testing.T) {
	for _, a := range []string{"token", "fixed", "sliding", "rolling"} {
		synctest.Test(t, func(t *testing.T) {
			l := limiter("100/h," + a)
			l.AllowN(3)
			equal(t, "error", l.Update(limits("200/h")...), nil)
			equal(t, "error", l.Update(limits("100/h")...), nil)
			equal(t, a, l.Remaining(), 97)
		})
	}
}

func TestUpdateWakesAWaiter(t *testing.T) {
	for _, a := range algorithms {
		synctest.Test(t, func(t *testing.T) {
			l, start := limiter("1/h,"+a, shaper.StartEmpty()), time.Now()
			time.AfterFunc(time.Second, func() { _ = l.Update(limits("1000/s," + a)...) })
			equal(t, "error", l.Wait(t.Context(), 1), nil)
			equal(t, a+" woke within 1 ms", time.Since(start) <= 1001*ms, true)
		})
	}
}

func TestCancelledWaitSpendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter("10/s", shaper.StartEmpty())
		ctx := cancelAfter(t, 500*ms)
		var waiters sync.WaitGroup
		for range 3 {
			waiters.Go(func() { equal(t, "error", l.Wait(ctx, 10), context.Canceled) })
		}
		waiters.Wait()
		equal(t, "passed", spend(l, time.Now()), 5)
	})
}

func TestWaitersAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := limiter("10/s", shaper.StartEmpty()), time.Now()
		served := make([]time.Duration, 3)
		var waiters sync.WaitGroup
		for i, n := range []int{10, 1, 2} {
			waiters.Go(func() {
				equal(t, "error", l.Wait(t.Context(), n), nil)
				served[i] = time.Since(start)
			})
			synctest.Wait()
		}
		time.Sleep(500 * ms)
		equal(t, "Allow jumps the line", l.Allow(), false)
		waiters.Wait()
		equal(t, "in order", slices.Equal(served, []time.Duration{1000 * ms, 1100 * ms, 1300 * ms}), true)
	})
}

func TestCloseEndsWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter("1/h", shaper.StartEmpty())
		var waiters sync.WaitGroup
		for range 3 {
			waiters.Go(func() { equal(t, "error", l.Wait(t.Context(), 1), shaper.ErrClosed) })
		}
		synctest.Wait()
		equal(t, "error", l.Close(), nil)
		waiters.Wait()
		l.Reset()
		equal(t, "allowed", l.Allow(), false)
	})
}

func TestContentionCreditsNothingTwice(t *testing.T) {
	l := limiter("1000/s,burst=10")
	var tick, passed atomic.Int64
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 2500 {
				if l.AllowAt(epoch.Add(time.Duration(tick.Add(1))*50*time.Microsecond), 1) {
					passed.Add(1)
				}
			}
		})
	}
	callers.Wait()
	if n := passed.Load(); n > 10+1000 {
		t.Errorf("%d passed in a second", n)
	}
}

func TestAllowDoesNotAllocate(t *testing.T) {
	for _, a := range algorithms {
		l := limiter("1000000/s," + a)
		equal(t, a+" allocations", testing.AllocsPerRun(1000, func() { l.Allow() }), 0)
	}
}

func TestUpdateToTheSameLimitsChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		same := limits("1000/s,burst=500", "100/s,rolling", "10/s,fixed")
		l := must(shaper.NewLimiterFrom(shaper.Config{Limits: same}))
		equal(t, "error", l.Wait(t.Context(), 100), nil)
		before := l.Next(1)
		equal(t, "error", l.Update(same...), nil)
		equal(t, "wait", l.Next(1), before)

		equal(t, "error", l.Update(limits("20/s,fixed")...), nil)
		equal(t, "a debt of 100, at 20 a window", l.Next(1), 5*time.Second)
	})
}

func TestACancelledWaitLeavesTheForecast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter("1/s", shaper.StartEmpty())
		for _, patience := range []time.Duration{time.Hour, 10 * ms} {
			go func() { _ = l.Wait(cancelAfter(t, patience), 1) }()
			synctest.Wait()
		}
		equal(t, "behind two", l.Next(1), 3*time.Second)
		time.Sleep(20 * ms)
		equal(t, "behind one", l.Next(1), 1980*ms)
	})
}
