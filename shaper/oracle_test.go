package shaper_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/throttle/throttle/shaper"
)

// pair returns the same random token bucket twice, and the gap between its tokens.
func pair(seed int) (ours *shaper.Limiter, oracle *rate.Limiter, gap time.Duration) {
	random := seeded(seed)
	l := shaper.Limit{
		Count:  1 + random.Int64N(1<<random.IntN(20)),
		Period: time.Duration(1+random.IntN(60_000)) * ms,
		Burst:  1 + random.Int64N(50),
	}
	perSecond := rate.Limit(float64(l.Count) / l.Period.Seconds())
	return must(shaper.NewLimiter(l)), rate.NewLimiter(perSecond, int(l.Burst)), l.Period/time.Duration(l.Count) + 1
}

func TestTokenBucketDecidesAsTheOracle(t *testing.T) {
	for seed := range 300 {
		ours, oracle, gap := pair(seed)
		random, now := seeded(-seed), epoch
		for step := range 300 {
			now = now.Add(time.Duration(random.Int64N(int64(gap) * 8)))
			n := 1 + random.IntN(min(oracle.Burst()+1, 12))
			if n <= oracle.Burst() && ours.NextAt(now, n) == 1 {
				continue // the oracle rounds this last nanosecond away
			}
			if got, want := ours.AllowAt(now, n), oracle.AllowN(now, n); got != want {
				t.Fatalf("seed %d, step %d: AllowAt(%d) = %v, the oracle says %v", seed, step, n, got, want)
			}
		}
	}
}

func TestTokenBucketWaitsAsTheOracle(t *testing.T) {
	for seed := range 100 {
		synctest.Test(t, func(t *testing.T) {
			ours, oracle, gap := pair(seed)
			if gap < ms {
				return // faster waits end together, once a millisecond
			}
			random := seeded(-seed)
			for step := range 100 {
				time.Sleep(time.Duration(random.Int64N(int64(gap) * 4)))
				n, start := 1+random.IntN(oracle.Burst()), time.Now()
				want, foretold := oracle.ReserveN(start, n).DelayFrom(start), ours.Next(n)
				equal(t, "error", ours.Wait(t.Context(), n), nil)
				if got := time.Since(start); (got-want).Abs() > 1 || got != foretold {
					t.Fatalf("seed %d, step %d: waited %v; Next said %v and the oracle %v", seed, step, got, foretold, want)
				}
			}
		})
	}
}

func TestTextbookDecisions(t *testing.T) {
	files := must(filepath.Glob("../testdata/textbook/*.tsv"))
	equal(t, "files", len(files), 4)
	for _, file := range files {
		name := strings.Split(strings.TrimSuffix(filepath.Base(file), ".tsv"), "-")
		l := limiter(fmt.Sprintf("%s/%s,%s", name[1], name[3], name[0]), shaper.Textbook())
		for line := range strings.Lines(string(must(os.ReadFile(file)))) {
			var seconds, micros int64
			var want string
			must(fmt.Sscanf(line, "%d.%d %s", &seconds, &micros, &want))
			if got := l.AllowAt(time.Unix(seconds, micros*1000), 1); got != (want == "forward") {
				t.Fatalf("%s: passed = %v at %s", file, got, line)
			}
		}
	}
}
