package shaper_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
)

func TestAClassGivesEachOfItsKeysItsLimit(t *testing.T) {
	r := newRig(shaper.Config{
		Limits: limits("1/h"), Total: limits("12/h"), CallerClock: true,
		LimitsFor: map[string][]shaper.Limit{"gold": limits("3/h"), "staff": nil},
	}, byKey, func(h *shaper.Hooks[packet]) {
		h.Class = func(p packet) string { return strings.TrimRight(p.key, "12") }
	})
	keys := []string{"gold1", "gold2", "other", "staff"}
	for _, key := range keys {
		r.send(10, packet{key: key})
	}
	equal(t, "error", r.Update(limits("2/h")...), nil)
	for i, want := range []int{3, 3, 1, 5} {
		equal(t, keys[i], len(ofKey(r.forwarded, keys[i])), want)
	}
}

func TestTokensAreAThirdMeasure(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("3/min", "100 tokens/min"), CallerClock: true}, func(h *shaper.Hooks[packet]) {
		h.Cost = func(p packet) shaper.Cost { return shaper.Cost{Units: 1, Tokens: p.size} }
	})
	for _, tokens := range []int64{60, 60, 101, 30, 5, 1} {
		r.send(1, packet{size: tokens})
	}
	shows(t, "forwarded", ids(r.forwarded), "[0 3 4]")
	shows(t, "reasons", r.Stats().DroppedBy, "map[oversize:1 rate:2]")
}

func TestEachKeyKeepsItsOwnClock(t *testing.T) {
	for _, queue := range []int64{0, 5} {
		// In so small a table, a key that seemed at rest would make way for the third.
		config := shaper.Config{Limits: limits("10/h,rolling"), MaxKeys: 2, CallerClock: true, Queue: shaper.Cost{Units: queue}}
		r := newRig(config, byKey)
		for minute := range 90 {
			at := epoch.Add(time.Duration(minute) * time.Minute)
			r.HandleAt(at.Add(5*time.Hour), packet{key: "ahead"})
			r.HandleAt(at, packet{key: "behind"})
			r.HandleAt(at.Add(5*time.Hour), packet{key: "third"})
		}
		equal(t, "ahead", len(ofKey(r.forwarded, "ahead")), 20)
		equal(t, "behind", len(ofKey(r.forwarded, "behind")), 20)
	}
}

func TestBulkAFullQueueHoldsWhatItCounts(t *testing.T) {
	for _, keys := range []int{1, 1 << 30} {
		var queued int64
		grown := heapGrowth(func() *shaper.Shaper[[]byte] {
			s := must(shaper.New(
				shaper.Config{Limits: limits("1/h"), MaxDelay: time.Hour, CallerClock: true, StartEmpty: true},
				shaper.Hooks[[]byte]{Forward: func([]byte) {}, Key: func(b []byte) []byte { return b }}))
			for i := 0; i%1000 != 0 || s.Stats().Dropped.Units == 0; i++ {
				s.HandleAt(epoch, []byte(strconv.Itoa(1e7+i%keys)))
			}
			queued = s.Stats().Queued.Units
			return s
		})
		if grown > 66<<20 || queued < 100_000 {
			t.Errorf("%d keys: %d units in %d MiB", keys, queued, grown>>20)
		}
	}
}

func TestBulkABusyRollingKeyIsSmall(t *testing.T) {
	const keys = 5000
	grown := heapGrowth(func() *shaper.Shaper[string] {
		s := must(shaper.New(shaper.Config{Limits: limits("100/day"), CallerClock: true},
			shaper.Hooks[string]{Forward: func(string) {}, Key: func(s string) []byte { return []byte(s) }}))
		for slot := range 25 {
			for key := range keys {
				s.HandleAt(epoch.Add(time.Duration(slot)*73*time.Minute), strconv.Itoa(key))
			}
		}
		return s
	})
	if grown/keys > 400 {
		t.Errorf("a key takes %d bytes", grown/keys)
	}
}

func TestANewKeyDoesNotInheritAClock(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("1/min,token"), MaxKeys: 1, CallerClock: true}, byKey)
	r.advance(time.Hour)
	r.HandleAt(epoch, packet{key: "behind"})
	r.advance(2 * time.Hour)
	r.send(1, packet{key: "new"})
	r.HandleAt(epoch.Add(2*time.Hour+time.Second), packet{key: "new"})
	equal(t, "forwarded", len(ofKey(r.forwarded, "new")), 1)
}

func TestAnUpdateGoesByEachKeysClock(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("1/min,token"), CallerClock: true}, byKey)
	r.advance(time.Hour)
	r.HandleAt(epoch, packet{})
	equal(t, "error", r.Update(limits("2/min")...), nil)
	r.HandleAt(epoch.Add(time.Second), packet{})
	equal(t, "forwarded", len(r.forwarded), 1)
}

func TestAfterAResetEveryKeyMakesWay(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("1/h"), MaxKeys: 3, CallerClock: true}, byKey)
	for _, key := range strings.Split("abcd", "") {
		r.send(1, packet{key: key})
	}
	r.Reset()
	r.advance(0)
	for _, key := range strings.Split("abe", "") {
		r.send(1, packet{key: key})
	}
	equal(t, "overflowed", r.Stats().Overflowed, 1)
}
