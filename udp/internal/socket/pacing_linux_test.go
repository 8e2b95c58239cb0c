//go:build !portable

package socket

import (
	"testing"
	"time"
)

func TestPausesComeOnlyWhereTheyGatherBatches(t *testing.T) {
	for _, c := range []struct {
		load              string
		gap               time.Duration // between rounds without a pause
		reads, afterPause int
		least, most       int // pauses in 10,000 rounds
	}{
		{"light", time.Millisecond, 2, 2, 0, 0},
		{"one client that waits for each reply", 5 * time.Microsecond, 1, 1, 0, 0},
		{"four that do", 20 * time.Microsecond, 4, 4, 1, 10},
		{"a flood", 10 * time.Microsecond, 3, 30, 9900, 10000},
	} {
		var g gatherer
		now, reads, pauses := time.Now(), c.reads, 0
		for range 10000 {
			now = now.Add(c.gap)
			paused := g.shouldPause(reads, now)
			if reads = c.reads; paused {
				reads, pauses = c.afterPause, pauses+1
			}
		}
		if pauses < c.least || pauses > c.most {
			t.Errorf("%s: %d pauses, want %d to %d", c.load, pauses, c.least, c.most)
		}
	}
}

func TestLingeringStopsForASilentPeerAndResumes(t *testing.T) {
	var l lingerer
	tries := func(answered bool) (n int) {
		for range 10000 {
			if l.isDue() {
				l.record(answered)
				n++
			}
		}
		return n
	}
	if n := tries(false); n > 20 {
		t.Errorf("lingered %d times in vain", n)
	}
	if n := tries(true); n < 10000-mostSkips {
		t.Errorf("lingered only %d times for a peer that answers", n)
	}
}
