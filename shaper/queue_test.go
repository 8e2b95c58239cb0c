package shaper_test

import (
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
)

// onBothClocks runs a story on the caller's clock, and on the Shaper's own.
func onBothClocks(t *testing.T, config shaper.Config, story func(t *testing.T, r *rig, wait func(time.Duration)), changes ...hookChange) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		story(t, newRig(config, changes...), time.Sleep)
		config.CallerClock = true
		r := newRig(config, changes...)
		story(t, r, func(d time.Duration) { must(0, r.Advance(r.Now().Add(d))) })
	})
}

func TestQueuePolicies(t *testing.T) {
	for policy, want := range map[shaper.Policy]string{shaper.Newest: "[0 1 2]", shaper.Oldest: "[0 4 5]"} {
		onBothClocks(t, shaper.Config{Limits: limits("2/s,leaky"), Policy: policy}, func(t *testing.T, r *rig, _ func(time.Duration)) {
			r.send(6, packet{})
			equal(t, "queued", r.Stats().Queued.Units, 2)
			equal(t, "error", r.Drain(t.Context()), nil)
			shows(t, "forwarded", ids(r.forwarded), want)
			shows(t, "times", times(r.forwarded), "[0s 500ms 1s]")
			shows(t, "reasons", r.Stats().DroppedBy, "map[queue:3]")
		})
	}
}

func TestMaxDelayDropsOnTime(t *testing.T) {
	onBothClocks(t, shaper.Config{Limits: limits("1/s"), MaxDelay: 2 * time.Second}, func(t *testing.T, r *rig, _ func(time.Duration)) {
		r.send(4, packet{})
		equal(t, "error", r.Drain(t.Context()), nil)
		shows(t, "forwarded", times(r.forwarded), "[0s 1s 2s]")
		equal(t, "dropped just after 2 s", r.dropped[0].at.Truncate(10*ms), 2*time.Second)
		equal(t, "reason", r.dropped[0].why, shaper.ReasonDelay)
	})
}

func TestUpdateWakesTheQueue(t *testing.T) {
	onBothClocks(t, shaper.Config{Limits: limits("1/h"), Queue: shaper.Cost{Units: 9}}, func(t *testing.T, r *rig, wait func(time.Duration)) {
		r.send(3, packet{})
		wait(30 * time.Minute)
		equal(t, "error", r.Update(limits("10/s")...), nil)
		equal(t, "error", r.Drain(t.Context()), nil)
		shows(t, "times", times(r.forwarded), "[0s 30m0.05s 30m0.15s]")
	}, byKey)
}

func TestCloseDropsTheQueueInOrderOfArrival(t *testing.T) {
	onBothClocks(t, shaper.Config{Limits: limits("1/h"), Queue: shaper.Cost{Units: 9}}, func(t *testing.T, r *rig, _ func(time.Duration)) {
		for i := range 6 {
			r.send(1, packet{key: strconv.Itoa(i % 2)})
		}
		equal(t, "error", r.Close(), nil)
		shows(t, "dropped", ids(r.dropped), "[2 3 4 5]")
	}, byKey)
}

func TestExemptAndQuietUnitsOvertake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(shaper.Config{Limits: limits("1/s"), Block: true}, byKey, passUrgent)
		r.send(3, packet{key: "loud"})
		r.send(1, packet{key: "loud", urgent: true})
		r.send(1, packet{key: "quiet"})
		equal(t, "error", r.Drain(t.Context()), nil)
		shows(t, "order", ids(r.forwarded), "[0 3 4 1 2]")
		shows(t, "times", times(r.forwarded), "[0s 0s 0s 1s 2s]")
	})
}

func TestFloodCostsAQuietKeyNothing(t *testing.T) {
	config := shaper.Config{Limits: limits("1000/s"), Total: limits("500/s"), Queue: shaper.Cost{Units: 100}}
	onBothClocks(t, config, func(t *testing.T, r *rig, wait func(time.Duration)) {
		for range 200 {
			r.send(100, packet{key: "flood"})
			r.send(1, packet{key: "quiet"})
			wait(10 * ms)
		}
		equal(t, "error", r.Drain(t.Context()), nil)
		quiet := ofKey(r.forwarded, "quiet")
		equal(t, "quiet units forwarded", len(quiet), 200)
		for i, o := range quiet {
			if delay := o.at - time.Duration(i)*10*ms; delay > 4*ms {
				t.Fatalf("quiet unit %d waited %v, more than one round", i, delay)
			}
		}
		equal(t, "most in a second", mostWithin(r.forwarded, time.Second), 500)
	}, byKey)
}

func TestKeysShareBytesFairly(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("unlimited"), Total: limits("100kB/s"), MaxDelay: time.Hour, CallerClock: true}, byKey)
	r.send(20_000, packet{key: "small", size: 100})
	r.send(500, packet{key: "large", size: 4000})
	r.advance(20 * time.Second)
	small, large := 100*len(ofKey(r.forwarded, "small")), 4000*len(ofKey(r.forwarded, "large"))
	if max(small, large) > 1_006_000 || min(small, large) < 994_000 {
		t.Errorf("2 MB were shared as %d and %d", small, large)
	}
}

func TestLongestQueueLosesWhenMemoryIsFull(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("1/h"), MaxDelay: time.Hour, CallerClock: true}, byKey)
	r.send(100, packet{key: "hog", size: 1 << 20})
	r.send(10, packet{key: "modest", size: 1 << 20})
	equal(t, "queued", r.Stats().Queued.Units, 63)
	equal(t, "lost by the modest key", len(ofKey(r.dropped, "modest")), 0)
}

func TestBlockingKeysWaitForMemoryAndLoseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(shaper.Config{Limits: limits("1/s"), Block: true}, byKey)
		r.send(100, packet{size: 1 << 20})
		equal(t, "queued", r.Stats().Queued.Units, 63)
		equal(t, "error", r.Drain(t.Context()), nil)
		equal(t, "forwarded", len(r.forwarded), 100)
	})
}

// medianDelay sends at up to twice the limit for a minute. As TCP would, the
// sender halves its rate on a loss, at most once a round trip, and then climbs back.
func medianDelay(policy shaper.Policy) (median time.Duration, forwarded int) {
	const roundTrip = 50 * ms
	r := newRig(shaper.Config{Limits: limits("1000/s"), Queue: shaper.Cost{Units: 1000}, Policy: policy, CallerClock: true})
	var sentAt []time.Duration
	var lastLook time.Duration
	perSecond, losses := 2000, 0
	for now := time.Duration(0); now < time.Minute; now += time.Second / time.Duration(perSecond) {
		r.advance(now)
		sentAt = append(sentAt, now)
		r.send(1, packet{})
		if now-lastLook >= roundTrip {
			if perSecond = min(2000, perSecond+20); len(r.dropped) > losses {
				perSecond /= 2
			}
			lastLook, losses = now, len(r.dropped)
		}
	}
	var delays []time.Duration
	for _, o := range r.forwarded {
		delays = append(delays, o.at-sentAt[o.id])
	}
	slices.Sort(delays)
	return delays[len(delays)/2], len(delays)
}

func TestBulkCoDelKeepsTheDelayLow(t *testing.T) {
	standing, _ := medianDelay(shaper.Newest)
	median, forwarded := medianDelay(shaper.CoDel)
	t.Logf("median delay %v with CoDel, %v without; %d forwarded", median, standing, forwarded)
	if median >= 20*ms || standing < 500*ms || forwarded < 45_000 {
		t.Error("want under 20 ms, against a standing queue, at three quarters of the rate or more")
	}
}

func TestAnOverflowEndsOnceKeysRest(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("1/s"), MaxKeys: 1, MaxDelay: time.Hour, CallerClock: true}, byKey)
	r.send(1, packet{key: "first"})
	r.send(5, packet{key: "overflows"})
	r.advance(2 * time.Second)
	r.send(1, packet{key: "overflows"}) // stays behind its own
	r.send(1, packet{key: "new"})
	equal(t, "error", r.Drain(t.Context()), nil)
	shows(t, "order", ids(r.forwarded), "[0 1 2 3 7 4 5 6]")
}

func TestAKeyThatHasWaitedIsForgottenInTurn(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("1/s"), MaxKeys: 1, MaxDelay: time.Hour, CallerClock: true}, byKey)
	r.send(3, packet{key: "waits"})
	r.send(1, packet{key: "overflows"})
	r.advance(time.Minute)
	r.send(1, packet{key: "new"})
	equal(t, "overflowed", r.Stats().Overflowed, 1)
}

func TestTheNextKeyGoesWhenTheOneAheadExpires(t *testing.T) {
	r := newRig(shaper.Config{
		Limits: limits("unlimited"), Total: limits("1000B/s,token"), MaxDelay: 500 * ms, CallerClock: true,
	}, byKey)
	r.send(2, packet{key: "large", size: 1000})
	r.advance(400 * ms)
	r.send(1, packet{key: "small", size: 10})
	r.advance(time.Minute)
	shows(t, "small left at", times(ofKey(r.forwarded, "small")), "[500.000001ms]")
}

func TestSizeIsWhatCountsAsMemory(t *testing.T) {
	config := shaper.Config{Limits: limits("1GB/s"), Queue: shaper.Cost{Units: 10}, CallerClock: true}
	r := newRig(config, func(h *shaper.Hooks[packet]) { h.Size = func(packet) int64 { return 0 } })
	r.send(10, packet{size: 1e9}) // files to upload, say
	equal(t, "dropped", len(r.dropped), 0)
}

func TestBulkADrainedQueueGivesItsMemoryBack(t *testing.T) {
	inUse := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	s := must(shaper.NewLeakyBucket(1e6, time.Second, func(int) {}, nil, shaper.CallerClock()))
	before := inUse()
	for range 200_000 { // 19 MB
		s.HandleAt(epoch, 1)
	}
	equal(t, "error", s.Drain(t.Context()), nil)
	if kept := inUse() - before; kept > 8<<20 {
		t.Errorf("an empty queue holds %d bytes", kept)
	}
	equal(t, "error", s.Close(), nil)
}

func TestAKeyOwesNothingForWhatItSentAlone(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("unlimited"), Total: limits("10/s"), MaxDelay: time.Hour, CallerClock: true}, byKey)
	r.send(100, packet{key: "early"})
	r.advance(5 * time.Second)
	r.send(100, packet{key: "late"})
	r.advance(7 * time.Second)
	between(t, "the late key's share of 20", len(ofKey(r.forwarded, "late")), 9, 11)
}

func TestAUnitThatAStallMadeLateIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(shaper.Config{Limits: limits("10/s"), MaxDelay: 250 * ms}, func(h *shaper.Hooks[packet]) {
			forward := h.Forward
			h.Forward = func(p packet) {
				if forward(p); p.id == 1 {
					time.Sleep(300 * ms)
				}
			}
			h.Flush = nil
		})
		r.send(3, packet{})
		equal(t, "error", r.Drain(t.Context()), nil)
		shows(t, "reasons", r.Stats().DroppedBy, "map[delay:1]")
	})
}

func TestCoDelNeverDropsTheLastUnit(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("1/s"), Queue: shaper.Cost{Units: 9}, Policy: shaper.CoDel, CallerClock: true})
	r.send(3, packet{})
	equal(t, "error", r.Drain(t.Context()), nil)
	shows(t, "forwarded", ids(r.forwarded), "[0 1 2]")
}
