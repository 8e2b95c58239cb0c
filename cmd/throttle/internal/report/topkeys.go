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
	"time"
)

const (
	noticeKeys  = 3
	statusKeys  = 10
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
	counts  map[string]int64 // since the last notice
	inexact bool
	history []keyCount // the top keys of recent notices
}

type keyCount struct {
	key   string
	count int64
	at    time.Time
}

func (k keyCount) isOld() bool { return time.Since(k.at) > time.Minute }

func (t *topKeys) wantsNext() bool {
	// Taking every 256th drop could always hit the same key of a repeating input.
	// Multiplying by 2^64 over the golden ratio spreads the sample evenly instead.
	n := t.offered.Add(1)
	return n <= exactDrops || n*0x9e3779b97f4a7c15 < math.MaxUint64/sampleEvery
}

func (t *topKeys) add(text []byte) {
	key, weight := string(text[:min(len(text), maxKeyBytes+1)]), int64(1)
	if t.offered.Load() > exactDrops {
		weight = sampleEvery
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int64{}
	}
	if t.counts[key] += weight; len(t.counts) > countedKeys {
		// Subtracting the same from every count frees the places of rare keys and
		// keeps the frequent ones (Misra and Gries, 1982).
		t.inexact = true
		for key := range t.counts {
			if t.counts[key] -= weight; t.counts[key] <= 0 {
				delete(t.counts, key)
			}
		}
	}
}

// take describes the top keys for a notice, and starts again.
func (t *topKeys) take() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	exact := t.offered.Swap(0) <= exactDrops && !t.inexact
	t.history = slices.DeleteFunc(t.history, keyCount.isOld)
	var shown []string
	for _, key := range highest(t.counts) {
		t.history = append(t.history, keyCount{key, t.counts[key], time.Now()})
		text := showKey(key)
		if exact {
			text += fmt.Sprintf(" (%d)", t.counts[key])
		}
		shown = append(shown, text)
	}
	t.counts, t.inexact = nil, false
	return strings.Join(shown[:min(len(shown), noticeKeys)], ", ")
}

// lately returns the top keys of the last minute.
func (t *topKeys) lately() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	sums := map[string]int64{}
	maps.Copy(sums, t.counts)
	for _, k := range t.history {
		if !k.isOld() {
			sums[k.key] += k.count
		}
	}
	return highest(sums)
}

func highest(counts map[string]int64) []string {
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	return keys[:min(len(keys), statusKeys)]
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
