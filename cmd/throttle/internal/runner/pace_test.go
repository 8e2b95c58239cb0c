package runner

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// A server answers a line at a time since the start: true for a success.
type server func(line int64, at time.Duration) bool

func bucket(rate, burst float64) server {
	tokens, last := burst, time.Duration(0)
	return func(_ int64, at time.Duration) bool {
		tokens, last = min(burst, tokens+rate*(at-last).Seconds()), at
		if tokens < 1 {
			return false
		}
		tokens--
		return true
	}
}

func window(count int, period time.Duration) server {
	used := map[time.Duration]int{}
	return func(_ int64, at time.Duration) bool {
		used[at/period]++
		return used[at/period] <= count
	}
}

type simulation struct {
	took, lastSuccess time.Duration
	tries, failed     int
}

// simulate runs lines through a keyQueue under a limit of rate, with 10 retries and answers that take 30 ms.
func simulate(lines int, rate float64, answer server) (s simulation) {
	const latency = 30 * time.Millisecond
	type try struct {
		*task
		ok bool
	}
	var k keyQueue
	for n := range lines {
		k.fresh.push(&task{number: int64(n)})
	}
	start := time.Unix(1e9, 0)
	now := start
	var running []try
	for {
		from, at := k.next()
		at = later(now, later(at, k.lastStart.Add(seconds(1/rate))))
		if from != nil && (len(running) == 0 || at.Before(running[0].startedAt.Add(latency))) {
			now = at
			t := from.pop()
			k.started(t, now)
			running = append(running, try{t, answer(t.number, now.Sub(start))})
			s.tries++
			continue
		}
		if len(running) == 0 {
			s.took = now.Sub(start)
			return s
		}
		t := running[0]
		running, now = slices.Delete(running, 0, 1), t.startedAt.Add(latency)
		if t.ok {
			k.succeeded(t.task, now)
			s.lastSuccess = now.Sub(start)
		} else if k.refused(t.task, rate, now); t.retries < 10 {
			k.retry(t.task)
		} else {
			s.failed++
		}
	}
}

func TestThePaceFindsAHiddenLimit(t *testing.T) {
	const lines = 3000
	for _, hidden := range []float64{1, 20} {
		for _, over := range []float64{1.2, 2, 5} {
			for name, c := range map[string]struct {
				answer           server
				reached, refused float64
			}{
				"no burst":       {bucket(hidden, 1.001), 0.73, 0.05},
				"a burst of 5":   {bucket(hidden, 5), 0.95, 0.05},
				"a window of 1s": {window(int(hidden), time.Second), 0.8, 0.06},
				"a long window":  {window(100, seconds(100/hidden)), 0.95, 0.09},
			} {
				s := simulate(lines, over*hidden, c.answer)
				reached, refused := lines/s.took.Seconds()/hidden, 1-lines/float64(s.tries)
				if reached < c.reached || refused > c.refused || s.failed > 0 {
					t.Errorf("%v/s with %s, at %v times that: reached %.2f, %.3f refused, %d failed", hidden, name, over, reached, refused, s.failed)
				}
			}
		}
	}
}

func TestLinesThatAlwaysFailDoNotSlowTheOthersToACrawl(t *testing.T) {
	for name, bad := range map[string]func(int64) bool{
		"the first 30":     func(n int64) bool { return n < 30 },
		"30 in the middle": func(n int64) bool { return n >= 50 && n < 80 },
		"the last 30":      func(n int64) bool { return n >= 170 },
		"every tenth":      func(n int64) bool { return n%10 == 0 },
	} {
		const rate = 50
		s := simulate(200, rate, func(n int64, _ time.Duration) bool { return !bad(n) })
		if atFullRate := seconds(float64(s.tries) / rate); s.lastSuccess > atFullRate*3/2 || s.took > time.Minute {
			t.Errorf("%s: the good lines took %v and all %v; at the full rate all take %v", name, s.lastSuccess, s.took, atFullRate)
		}
	}
}

func TestAnOutageCostsNoLineItsRetries(t *testing.T) {
	down := func(at time.Duration) bool { return at > 10*time.Second && at < 70*time.Second }
	for _, lines := range []int{210, 2000} {
		s := simulate(lines, 20, func(_ int64, at time.Duration) bool { return !down(at) })
		if s.failed > 0 || s.tries > lines+200 || s.took > 180*time.Second {
			t.Errorf("%d lines: %d failed, in %d tries and %v", lines, s.failed, s.tries, s.took)
		}
	}
}

func TestErrorsAtRandomDoNotLowerThePaceForGood(t *testing.T) {
	const lines, rate = 3000, 18
	for share, want := range map[float64]float64{0.01: 0.95, 0.05: 0.7, 0.1: 0.5, 0.3: 0.15} {
		random := rand.New(rand.NewPCG(1, 2))
		s := simulate(lines, rate, func(int64, time.Duration) bool { return random.Float64() > share })
		if reached := float64(s.tries) / s.took.Seconds() / rate; reached < want || s.failed > 0 {
			t.Errorf("with errors in %v of the tries: reached %.2f of the rate, and %d failed", share, reached, s.failed)
		}
	}
}

func TestThePaceFollowsAHiddenLimitDown(t *testing.T) {
	const lines = 2000
	before, after := bucket(20, 5), bucket(4, 5)
	s := simulate(lines, 50, func(n int64, at time.Duration) bool {
		if n < lines/2 {
			return before(n, at)
		}
		return after(n, at)
	})
	if refused := 1 - lines/float64(s.tries); refused > 0.07 || s.took > 310*time.Second {
		t.Errorf("%.3f were refused, in %v", refused, s.took)
	}
}
