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
	counts  map[string]*int64
	added   int64
	inexact bool
	history []pastCounts // of the last minute's notices, oldest first
}

// pastCounts are the counts of the top keys of one notice.
type pastCounts struct {
	at     time.Time
	counts map[string]*int64
}

func (t *topKeys) wantsNext() bool {
	// Taking every 256th drop could always hit the same key of a repeating input.
	// Multiplying by 2^64 over the golden ratio spreads the sample evenly instead.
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
		// The table is full. Subtracting the same from every count frees the places
		// of rare keys and keeps the frequent ones (Misra and Gries, 1982).
		t.inexact = true
		maps.DeleteFunc(t.counts, func(_ string, count *int64) bool {
			*count -= weight
			return *count <= 0
		})
	}
}

// take describes the top keys for a notice, and starts again.
func (t *topKeys) take() string {
	t.mu.Lock()
	counts, exact := t.counts, !t.inexact && t.added < exactDrops
	t.counts, t.added, t.inexact = nil, 0, false
	t.offered.Store(0)
	t.mu.Unlock()

	past := pastCounts{time.Now(), map[string]*int64{}}
	var shown []string
	for _, key := range highest(counts) {
		past.counts[key] = counts[key]
		text := showKey(key)
		if exact {
			text += fmt.Sprintf(" (%d)", *counts[key])
		}
		shown = append(shown, text)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.history = append(slices.DeleteFunc(t.history, pastCounts.isOld), past)
	return strings.Join(shown[:min(len(shown), noticeKeys)], ", ")
}

func (p pastCounts) isOld() bool { return time.Since(p.at) > time.Minute }

// lately returns the top keys of the last minute.
func (t *topKeys) lately() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.history = slices.DeleteFunc(t.history, pastCounts.isOld)
	sums := map[string]*int64{}
	for _, past := range append(t.history, pastCounts{counts: t.counts}) {
		for key, count := range past.counts {
			sums[key] = cmp.Or(sums[key], new(int64))
			*sums[key] += *count
		}
	}
	return highest(sums)
}

func highest(counts map[string]*int64) []string {
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(*counts[b], *counts[a]), cmp.Compare(a, b))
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
