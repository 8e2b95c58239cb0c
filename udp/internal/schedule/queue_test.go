package schedule

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestQueueYieldsAsAStableSortWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q Queue[int]
	var times []time.Duration // of each item
	var want []int
	for item := range 3000 {
		times = append(times, time.Duration(random.IntN(20)+item/50))
		q.Push(times[item], item)
		want = append(want, item)
		slices.SortStableFunc(want, func(a, b int) int { return int(times[a] - times[b]) })
		for q.Len() > 0 && random.IntN(100) < 45+item/1500*10 {
			if at, got := q.Pop(); got != want[0] || at != times[got] {
				t.Fatalf("got item %d at %d, want %d", got, at, want[0])
			}
			want = want[1:]
		}
	}
}
