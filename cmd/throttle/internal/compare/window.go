package compare

import (
	"container/heap"
	"time"
)

// exactSamples is how many samples a window holds before it merges a key's neighbours.
const exactSamples = 1 << 17

// A window holds the last period, and knows each key's level: its amount in that time.
type window struct {
	period  time.Duration
	samples []sample // oldest first
	removed int      // samples so far
	keys    map[uint64]*keyLevel
	highest levelHeap
}

type sample struct {
	at     time.Duration
	amount int64
	of     *keyLevel
}

type keyLevel struct {
	key        uint64
	level      int64
	lastSample int // counts the removed ones too
	heapIndex  int
}

// add returns the key's level. Samples that are a period old must have been removed.
func (w *window) add(at time.Duration, key uint64, amount int64) int64 {
	k := w.keys[key]
	if k == nil {
		k = &keyLevel{key: key, lastSample: -1}
		w.keys[key] = k
		heap.Push(&w.highest, k)
	}
	// The fuller the window, the further apart the samples that merge: from none to a
	// whole period. A merged amount leaves early, so a level can only be too low.
	near := time.Duration(float64(w.period) * float64(max(len(w.samples)-exactSamples, 0)) / exactSamples)
	if last := k.lastSample - w.removed; last >= 0 && at-w.samples[last].at <= near {
		w.samples[last].amount += amount
	} else {
		k.lastSample = w.removed + len(w.samples)
		w.samples = append(w.samples, sample{at, amount, k})
	}
	k.level += amount
	heap.Fix(&w.highest, k.heapIndex)
	return k.level
}

func (w *window) removeOldest() {
	s := w.samples[0]
	w.samples[0].of = nil
	w.samples = w.samples[1:]
	if s.of.lastSample == w.removed {
		delete(w.keys, s.of.key)
		heap.Remove(&w.highest, s.of.heapIndex)
	} else {
		s.of.level -= s.amount
		heap.Fix(&w.highest, s.of.heapIndex)
	}
	w.removed++
}

// level is that of the highest key.
func (w *window) level() int64 {
	if len(w.highest) == 0 {
		return 0
	}
	return w.highest[0].level
}

type levelHeap []*keyLevel

func (h levelHeap) Len() int           { return len(h) }
func (h levelHeap) Less(i, j int) bool { return h[i].level > h[j].level }

func (h levelHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *levelHeap) Push(k any) {
	k.(*keyLevel).heapIndex = len(*h)
	*h = append(*h, k.(*keyLevel))
}

func (h *levelHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
