package capture

import (
	"slices"
	"testing"
	"time"
)

func TestBulkADatagramTooLateToSortIsCounted(t *testing.T) {
	times := make([]time.Duration, 2*maxHeldFrames)
	for i := range times {
		times[i] = time.Duration(i) * time.Microsecond
	}
	dense, datagram := timed(times...), ipPacket(client4, server4, "late")
	for name, c := range map[string]struct {
		limit string
		last  []byte
		want  int
	}{
		"beyond the look-ahead": {"1000/s", pcapRecord(little, ms, datagram), 1},
		"within it":             {"1000/s", pcapRecord(little, times[maxHeldFrames+10], datagram), 0},
		"with no limit":         {"unlimited", pcapRecord(little, ms, datagram), 0},
	} {
		if got := filter(t, limitedTo(t, c.limit), slices.Concat(dense, c.last)); got.err != nil || got.Strays != c.want {
			t.Errorf("%s: %d strays, %v; want %d", name, got.Strays, got.err, c.want)
		}
	}
}

func TestStrayTimesAreCounted(t *testing.T) {
	const s = time.Second
	got := filter(t, limitedTo(t, "1/s"), timed(10*s, 11*s, 5*s, 12*s, time.Hour, 13*s, 12500*ms, 14*s))
	if got.err != nil || got.Strays != 2 {
		t.Errorf("%d strays, %v", got.Strays, got.err)
	}
}
