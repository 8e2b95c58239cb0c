package link

import (
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"
)

const start = time.Hour

func flowOf(n int) Flow {
	return FlowOf(netip.AddrPortFrom(netip.IPv6Loopback(), uint16(n)), netip.AddrPort{})
}

func losses(config Config, isReply bool, n int) (lost []int) {
	l := New[int](config, isReply)
	for i := range n {
		if l.Lose() {
			lost = append(lost, i)
		} else if config.Delays() {
			l.Put(start, flowOf(0), 0, i)
		}
	}
	return lost
}

func TestLossIsWithinSamplingError(t *testing.T) {
	const n = 200_000
	for _, p := range []float64{0, 0.001, 0.05, 0.5, 1} {
		lost := len(losses(Config{Loss: p, Seed: 7}, false, n))
		if deviation := math.Sqrt(n * p * (1 - p)); math.Abs(float64(lost)-n*p) > 4*deviation {
			t.Errorf("a loss of %v lost %d of %d", p, lost, n)
		}
	}
}

func TestLossesDependOnlyOnSeedAndDirection(t *testing.T) {
	plain := losses(Config{Loss: 0.1, Seed: 1}, false, 1000)
	if !slices.Equal(plain, losses(Config{Loss: 0.1, Seed: 1, Jitter: time.Second}, false, 1000)) {
		t.Error("jitter changes the losses")
	}
	if slices.Equal(plain, losses(Config{Loss: 0.1, Seed: 2}, false, 1000)) {
		t.Error("two seeds lose the same")
	}
	if slices.Equal(plain, losses(Config{Loss: 0.1, Seed: 1}, true, 1000)) {
		t.Error("both directions lose the same")
	}
}

func TestJitterReordersFlowsButNoneWithin(t *testing.T) {
	const units, flows, gap = 5000, 50, 100 * time.Microsecond
	l := New[int](Config{Latency: 50 * time.Millisecond, Jitter: 10 * time.Millisecond}, false)
	for i := range units {
		l.Put(start+time.Duration(i)*gap, flowOf(i%flows), 100, i)
	}
	var order []int
	var delays []time.Duration
	seen := make([]int, flows)
	for due, ok := l.Next(); ok; due, ok = l.Next() {
		i := l.Take()
		if i/flows != seen[i%flows] {
			t.Fatalf("unit %d is out of its flow's order", i)
		}
		seen[i%flows]++
		order = append(order, i)
		delays = append(delays, due-start-time.Duration(i)*gap)
	}
	least, most := slices.Min(delays).Round(time.Millisecond), slices.Max(delays).Round(time.Millisecond)
	if least != 40*time.Millisecond || most != 60*time.Millisecond || slices.IsSorted(order) || len(order) != units {
		t.Errorf("%d delays from %v to %v", len(order), least, most)
	}
	if l.Memory() != 0 {
		t.Errorf("an empty link holds %d bytes", l.Memory())
	}
}

func TestFlowsWithNothingInFlightAreForgotten(t *testing.T) {
	l := New[int](Config{Latency: time.Millisecond, Jitter: time.Millisecond}, false)
	for i := range 10 * minFlows {
		l.Put(time.Duration(i)*time.Second, flowOf(i), 0, i)
		l.Take()
	}
	if len(l.latest) > minFlows+1 {
		t.Errorf("%d flows are remembered", len(l.latest))
	}
}

func TestFullLinkRefusesUntilThereIsRoom(t *testing.T) {
	const size = 60_000
	l := New[int](Config{Latency: time.Second}, false)
	for l.Put(start, flowOf(0), size, l.Len()) {
	}
	if held := l.Len() * size; held > MaxMemory || held < MaxMemory*9/10 {
		t.Errorf("full at %d bytes", held)
	}
	if l.Take() != 0 || !l.Put(start, flowOf(0), size, 0) {
		t.Error("taking the first unit made no room")
	}
}
