//go:build !portable

package socket

import (
	"testing"
	"time"
)

func TestPausesComeOnlyUnderHeavyLoadOneWay(t *testing.T) {
	var g coalescer
	var reads, answers int64
	now := time.Now()
	for _, c := range []struct {
		load        string
		gap         time.Duration
		answerEvery int
		pauses      bool
	}{
		{"light", 100 * time.Microsecond, 1000, false},
		{"a flood", 10 * time.Microsecond, 1000, true},
		{"questions and prompt answers", 10 * time.Microsecond, 1, false},
		{"a download and its acknowledgements", 10 * time.Microsecond, 10, true},
		{"light again", time.Second, 1000, false},
	} {
		for i := 1; i < 1000; i++ {
			if now, reads = now.Add(c.gap), reads+1; i%c.answerEvery == 0 {
				answers++
			}
			settled := time.Duration(i)*c.gap > 2*loadWindow
			if g.shouldPause(reads, answers, now) != c.pauses && settled {
				t.Fatalf("%s: pausing is %v at read %d", c.load, !c.pauses, i)
			}
		}
	}
}

func TestBusyPollingStopsForASilentPeerAndResumes(t *testing.T) {
	var l pollBackoff
	now := time.Now()
	tries := func(answered bool) (n int) {
		for range 10000 {
			if now = now.Add(time.Millisecond); l.isDue(now) {
				l.record(answered)
				n++
			}
		}
		return n
	}
	if n := tries(false); n > 20 {
		t.Errorf("polled %d times in vain", n)
	}
	if n := tries(true); n < 10000-maxSkips {
		t.Errorf("polled only %d times for a peer that answers", n)
	}
}

func TestBusyPollingIsForLightTraffic(t *testing.T) {
	var b pollBackoff
	now := time.Now()
	b.isDue(now)
	for range 1000 {
		if now = now.Add(100 * time.Microsecond); b.isDue(now) {
			t.Fatal("polled at 10,000 datagrams a second")
		}
	}
}
