package main

import (
	"slices"
	"strings"
	"testing"
)

func TestRowsAreJudgedByTheirTargets(t *testing.T) {
	speed, delay := moreIsBetter("MB/s"), lessIsBetter("ms")
	for _, tt := range []struct {
		row  row
		want []string
	}{
		{row{"w", speed, 3000, "pv", 1000, timesPeer(2.5)}, []string{"w", "3,000 MB/s", "pv 1,000 MB/s", "3x", "2.5x", "met"}},
		{row{"w", delay, 4, "pv", 6, timesPeer(2)}, []string{"w", "4 ms", "pv 6 ms", "1.5x", "2x", "MISSED"}},
		{row{"w", speed, 4, "", 0, timesPeer(2)}, []string{"w", "4 MB/s", "", "", "2x", "no peer"}},
		{row{"w", delay, 1.234, "", 0, atMost(1)}, []string{"w", "1.23 ms", "", "", "at most 1 ms", "MISSED"}},
		{row{"w", speed, 20, "", 0, atLeast(20)}, []string{"w", "20 MB/s", "", "", "at least 20 MB/s", "met"}},
		{row{work: "w", unit: speed, ours: 1}, []string{"w", "1 MB/s", "", "", "", ""}},
	} {
		if got := tt.row.cells(); !slices.Equal(got, tt.want) {
			t.Errorf("got %q, want %q", got, tt.want)
		}
	}
}

func TestMissingPeerIsNamedOnce(t *testing.T) {
	var b bench
	var out strings.Builder
	for range 2 {
		if b.has("no-such-peer") {
			t.Fatal("found a program that does not exist")
		}
	}
	b.print(&out)
	if want := "\nSkipped no-such-peer, which is not installed.\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestPercentile(t *testing.T) {
	for p, want := range map[int]int{0: 1, 50: 3, 99: 9, 100: 9} {
		if got := percentile([]int{9, 1, 3, 2, 4}, p); got != want {
			t.Errorf("percentile %d is %d, want %d", p, got, want)
		}
	}
}
