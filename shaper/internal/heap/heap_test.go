package heap_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/throttle/throttle/shaper/internal/heap"
)

func TestEntriesLeaveAsAStableSortOrdersThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	h := heap.Heap[int]{Before: func(a, b *int) bool { return *a < *b }}
	var want []heap.Entry[int]
	for serial := range 2000 {
		rank := random.Int64N(50)
		h.Push(rank, serial)
		want = append(want, heap.Entry[int]{Rank: rank, Value: serial})
	}
	slices.SortStableFunc(want, func(a, b heap.Entry[int]) int { return cmp.Compare(a.Rank, b.Rank) })
	for i, e := range want {
		if got := h.Pop(); got != e {
			t.Fatalf("entry %d = %v, want %v", i, got, e)
		}
	}
}
