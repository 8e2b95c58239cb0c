package lease

import (
	"context"
	"sync"
	"testing"
	"time"
)

// compete has processes wait for their costs over and over, and returns how often
// each passed. Each is slower to wake than the one before, as hosts differ.
func compete(t *testing.T, d time.Duration, open func() (*process, *Set), costs ...int64) []int {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	passed := make([]int, len(costs))
	var group sync.WaitGroup
	for i, n := range costs {
		p, s := open()
		p.late = time.Duration(i) * ms / 5
		group.Go(func() {
			time.Sleep(time.Duration(i) * ms / 3)
			for p.wait(ctx, s, n) {
				passed[i]++
			}
		})
	}
	group.Wait()
	return passed
}

func TestBusyProcessesGetEqualShares(t *testing.T) {
	for text, c := range map[string]struct{ seconds, least, most int }{
		"10000/s,leaky":           {2, 19900, 20100},
		"10000/s,token,burst=100": {2, 20000, 20200},
		"2000/s,fixed":            {5, 10000, 10000},
		"2000/s,rolling":          {5, 9500, 10000},
		"2000/s,sliding":          {5, 9950, 10000},
		"5/s,leaky":               {20, 99, 101},
	} {
		bubble(t, text, func(t *testing.T) {
			f, sum := newStore(), 0
			f.jitter = ms / 10
			passed := compete(t, time.Duration(c.seconds)*time.Second-2*ms, func() (*process, *Set) {
				p := sharing(t, f, text)
				return p, p.Main()
			}, 1, 1, 1, 1)
			for _, n := range passed {
				sum += n
			}
			t.Log(text, passed)
			between(t, "sum", sum, c.least, c.most)
			for _, n := range passed {
				between(t, "a share", n, sum/5, sum)
			}
		})
	}
}

func TestASlowProcessGetsItsTurnsAtAKey(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		passed := compete(t, 30*time.Second, func() (*process, *Set) {
			p := sharingKeys(t, f, "2/s,leaky")
			return p, p.key("a", nil)
		}, 1, 1, 1)
		for _, n := range passed {
			between(t, "turns", n, 18, 22)
		}
	})
}

func TestSmallCostsDoNotStarveALargeOne(t *testing.T) {
	for _, text := range []string{"20/s,token", "20/s,sliding", "20/s,rolling", "20/s,fixed", "20/s,leaky"} {
		bubble(t, text, func(t *testing.T) {
			f := newStore()
			f.jitter = ms / 10
			passed := compete(t, 30*time.Second, func() (*process, *Set) {
				p := sharing(t, f, text)
				return p, p.Main()
			}, 1, 1, 1, 15)
			t.Log(text, passed)
			for _, n := range passed {
				between(t, "turns", n, 8, 600)
			}
		})
	}
}
