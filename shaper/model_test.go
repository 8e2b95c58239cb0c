package shaper_test

import (
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
)

// history is everything that has passed. The models recount it for each unit.
type history []passed

type passed struct {
	at   time.Duration
	cost int64
}

func (h history) between(from, before time.Duration) (sum int64) {
	for _, p := range h {
		if p.at >= from && p.at < before {
			sum += p.cost
		}
	}
	return sum
}

// A model says whether a unit must pass, and whether it may.
type model func(l shaper.Limit, h history, now time.Duration, cost int64) (must, may bool)

var models = map[shaper.Algorithm]model{
	shaper.LeakyBucket: func(l shaper.Limit, h history, now time.Duration, _ int64) (bool, bool) {
		if len(h) == 0 {
			return true, true
		}
		last := h[len(h)-1]
		had, owed := int64(now-last.at)*l.Count, last.cost*int64(l.Period)
		return had >= owed, had+l.Count >= owed
	},
	shaper.FixedWindow: func(l shaper.Limit, h history, now time.Duration, cost int64) (bool, bool) {
		fits := h.between(now.Truncate(l.Period), now+1)+cost <= l.Count
		return fits, fits
	},
	shaper.SlidingWindow: func(l shaper.Limit, h history, now time.Duration, cost int64) (bool, bool) {
		start := now.Truncate(l.Period)
		inView := h.between(start-l.Period, start) * int64(start+l.Period-now) / int64(l.Period)
		fits := inView+h.between(start, now+1)+cost <= l.Count
		return fits, fits
	},
	shaper.RollingWindow: func(l shaper.Limit, h history, now time.Duration, cost int64) (bool, bool) {
		return h.between(now-l.Period-l.Period/20, now+1)+cost <= l.Count, h.between(now-l.Period+1, now+1)+cost <= l.Count
	},
}

func TestBulkAlgorithmsAgreeWithNaiveModels(t *testing.T) {
	for algorithm, model := range models {
		for seed := range 100 {
			random := seeded(seed)
			limit := shaper.Limit{Count: 1 + random.Int64N(40), Period: time.Duration(1+random.IntN(6)) * time.Second, Algorithm: algorithm}
			l := must(shaper.NewLimiter(limit))
			var h history
			var now time.Duration
			for step := range 300 {
				now += time.Duration(random.Int64N(int64(limit.Period) >> random.IntN(10) * 2))
				cost := 1 + random.Int64N(min(limit.Count, 4))
				if wait := l.NextAt(epoch.Add(now), int(cost)); wait > 0 && step%3 == 0 {
					now += wait
					if l.AllowAt(epoch.Add(now-1), int(cost)) || l.NextAt(epoch.Add(now), int(cost)) != 0 {
						t.Fatalf("%v, seed %d, step %d: Next is not the first instant that fits", limit, seed, step)
					}
				}
				must, may := model(limit, h, now, cost)
				got := l.AllowAt(epoch.Add(now), int(cost))
				if got && !may || !got && must {
					t.Fatalf("%v, seed %d, step %d: passed = %v", limit, seed, step, got)
				}
				if got {
					h = append(h, passed{now, cost})
				}
			}
		}
	}
}

func TestSlidingWindowWeighsThePreviousOne(t *testing.T) {
	l := limiter("50/min,sliding")
	l.AllowAt(epoch, 50)
	// 20 s into the next window, two thirds of those are in view: 33 + 17 = 50.
	equal(t, "passed 20 s in", spend(l, epoch.Add(80*time.Second)), 17)
	equal(t, "passed 24 s in", spend(l, epoch.Add(84*time.Second)), 3)
	// With 20 in this window, 40 s in: 16 + 20 leaves 14.
	equal(t, "passed 40 s in", spend(l, epoch.Add(100*time.Second)), 14)
}
