package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	shownKeys   = 3
	maxKeyBytes = 64
	countedKeys = 4096
	// After exactDrops in one notice, one drop in sampleEvery is looked at.
	exactDrops  = 20_000
	sampleEvery = 256
)

// topKeys finds the keys that lose most, in bounded memory and at a cost that
// a flood does not feel. Its counts are shown only while they are exact.
type topKeys struct {
	offered atomic.Uint64

	mu      sync.Mutex
	counts  map[string]*int64
	added   int64
	inexact bool
}

func (t *topKeys) wantsNext() bool {
	// Multiples of the golden ratio keep in step with no pattern in the input.
	n := t.offered.Add(1)
	return n <= exactDrops || n*0x9e3779b97f4a7c15 < math.MaxUint64/sampleEvery
}

func (t *topKeys) add(key []byte) {
	key = key[:min(len(key), maxKeyBytes+1)]
	t.mu.Lock()
	defer t.mu.Unlock()
	weight := int64(1)
	if t.added++; t.added > exactDrops {
		weight, t.inexact = sampleEvery, true
	}
	switch count := t.counts[string(key)]; {
	case count != nil:
		*count += weight
	case len(t.counts) < countedKeys:
		if t.counts == nil {
			t.counts = map[string]*int64{}
		}
		t.counts[string(key)] = new(weight)
	default:
		// Misra and Gries: taking as much from every key leaves the frequent ones.
		t.inexact = true
		maps.DeleteFunc(t.counts, func(_ string, count *int64) bool {
			*count -= weight
			return *count <= 0
		})
	}
}

// take describes the top keys, and starts again.
func (t *topKeys) take() string {
	t.mu.Lock()
	counts, exact := t.counts, !t.inexact && t.added < exactDrops
	t.counts, t.added, t.inexact = nil, 0, false
	t.offered.Store(0)
	t.mu.Unlock()

	keys := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(*counts[b], *counts[a]), cmp.Compare(a, b))
	})
	keys = keys[:min(len(keys), shownKeys)]
	for i, key := range keys {
		if keys[i] = showKey(key); exact {
			keys[i] += fmt.Sprintf(" (%d)", *counts[key])
		}
	}
	return strings.Join(keys, ", ")
}

func showKey(key string) string {
	switch {
	case key == "":
		return "no key"
	case len(key) > maxKeyBytes:
		return fmt.Sprintf("%q...", strings.ToValidUTF8(key[:maxKeyBytes], ""))
	}
	return fmt.Sprintf("%q", key)
}
