package link

import (
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
)

const start, ms = time.Hour, time.Millisecond

func carry(l *Link[int], now time.Duration, flow int, memory int64, unit int) (bool, shaper.Reason) {
	from := netip.AddrPortFrom(netip.IPv6Loopback(), uint16(flow))
	return l.Carry(now, FlowOf(from, netip.AddrPort{}), memory, func() int { return unit })
}

func losses(config Config, isReply bool, n int) (lost []int) {
	l := New[int](config, isReply)
	for i := range n {
		if _, why := carry(l, start, 0, 0, i); why == ReasonLoss {
			lost = append(lost, i)
		}
	}
	return lost
}

func empty(l *Link[int]) (units []int, times []time.Duration) {
	for due, ok := l.Next(); ok; due, ok = l.Next() {
		units, times = append(units, l.Take()), append(times, due-start)
	}
	return units, times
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

func TestBurstsKeepTheShareAndHaveTheirLength(t *testing.T) {
	const n = 1_000_000
	for _, c := range []Config{{Loss: 0.02, LossBurst: 5}, {Loss: 0.3, LossBurst: 1}, {Loss: 0.9, LossBurst: 20}} {
		lost, bursts := losses(c, false, n), 0.0
		for i := range lost {
			if i == 0 || lost[i-1] != lost[i]-1 {
				bursts++
			}
		}
		share, length := float64(len(lost))/n, float64(len(lost))/bursts
		if math.Abs(share/c.Loss-1) > 0.05 || math.Abs(length/c.LossBurst-1) > 0.05 {
			t.Errorf("%+v lost %v in bursts of %v", c, share, length)
		}
	}
}

func TestOutageBeginsAndEndsAtOnce(t *testing.T) {
	l := New[int](Config{Loss: 1, LossBurst: 5}, false)
	for i := range 100 {
		if _, why := carry(l, start, 0, 0, i); why != ReasonLoss {
			t.Fatalf("unit %d got through an outage", i)
		}
	}
	l.Set(Config{Loss: 0.001, LossBurst: 1000})
	if held, why := carry(l, start, 0, 0, 0); held || why != "" {
		t.Errorf("after the outage: held %v, dropped for %q", held, why)
	}
}

func TestLossesDependOnlyOnSeedAndDirection(t *testing.T) {
	plain := losses(Config{Loss: 0.1, Seed: 1}, false, 1000)
	if !slices.Equal(plain, losses(Config{Loss: 0.1, Seed: 1, Latency: ms, Jitter: time.Second, Reorder: 0.5}, false, 1000)) {
		t.Error("jitter or reordering changes the losses")
	}
	if slices.Equal(plain, losses(Config{Loss: 0.1, Seed: 2}, false, 1000)) {
		t.Error("two seeds lose the same")
	}
	if slices.Equal(plain, losses(Config{Loss: 0.1, Seed: 1}, true, 1000)) {
		t.Error("both directions lose the same")
	}
	l := New[int](Config{}, false)
	for i := range 1000 {
		l.Set(Config{Loss: 0.1, Seed: 1})
		if _, why := carry(l, start, 0, 0, i); (why != "") != slices.Contains(plain, i) {
			t.Fatalf("Set changes what becomes of unit %d", i)
		}
	}
}

func TestJitterReordersFlowsButNoneWithin(t *testing.T) {
	const units, flows, gap = 5000, 50, 100 * time.Microsecond
	l := New[int](Config{Latency: 50 * ms, Jitter: 10 * ms}, false)
	for i := range units {
		carry(l, start+time.Duration(i)*gap, i%flows, 100, i)
	}
	order, delays := empty(l)
	seen := make([]int, flows)
	for n, i := range order {
		if i/flows != seen[i%flows] {
			t.Fatalf("unit %d is out of its flow's order", i)
		}
		seen[i%flows]++
		delays[n] -= time.Duration(i) * gap
	}
	least, most := slices.Min(delays).Round(ms), slices.Max(delays).Round(ms)
	if least != 40*ms || most != 60*ms || slices.IsSorted(order) || len(order) != units {
		t.Errorf("%d delays from %v to %v", len(order), least, most)
	}
	if l.Memory() != 0 {
		t.Errorf("an empty link holds %d bytes", l.Memory())
	}
}

func TestAShareSkipsTheLatency(t *testing.T) {
	const units = 20_000
	l := New[int](Config{Latency: 50 * ms, Reorder: 0.1}, false)
	for i := range units {
		carry(l, start+time.Duration(i)*ms, 0, 0, i)
	}
	delays := map[time.Duration]int{}
	order, times := empty(l)
	for n, i := range order {
		delays[times[n]-time.Duration(i)*ms]++
	}
	if delays[0] < 1850 || delays[0] > 2150 || delays[0]+delays[50*ms] != units {
		t.Errorf("delays: %v", delays)
	}
}

func TestUnitsInFlightKeepTheirTimesAndOrder(t *testing.T) {
	l := New[int](Config{Latency: 100 * ms}, false)
	carry(l, start, 0, 0, 0)
	l.Set(Config{Latency: 500 * ms})
	carry(l, start+10*ms, 1, 0, 1)
	l.Set(Config{})
	carry(l, start+20*ms, 0, 0, 2) // behind unit 0
	carry(l, start+30*ms, 2, 0, 3) // of a flow with nothing in flight
	order, times := empty(l)
	if !slices.Equal(order, []int{3, 0, 2, 1}) || !slices.Equal(times, []time.Duration{30 * ms, 100 * ms, 100 * ms, 510 * ms}) || !l.IsTransparent() {
		t.Errorf("units %v left at %v", order, times)
	}
}

func TestFlowsWithNothingInFlightAreForgotten(t *testing.T) {
	l := New[int](Config{Latency: ms, Jitter: ms}, false)
	for i := range 10 * minFlows {
		carry(l, time.Duration(i)*time.Second, i, 0, i)
		l.Take()
	}
	if len(l.latest) > minFlows+1 {
		t.Errorf("%d flows are remembered", len(l.latest))
	}
}

func TestFullLinkRefusesUntilThereIsRoom(t *testing.T) {
	const size = 60_000
	l := New[int](Config{Latency: time.Second}, false)
	var why shaper.Reason
	for why == "" {
		_, why = carry(l, start, 0, size, l.Len())
	}
	if held := l.Len() * size; held > MaxMemory || held < MaxMemory*9/10 || why != shaper.ReasonQueue {
		t.Errorf("dropped for %q at %d bytes", why, held)
	}
	l.Take()
	if held, _ := carry(l, start, 0, size, 0); !held {
		t.Error("taking the first unit made no room")
	}
}

func TestImpossibleLinksAreRefused(t *testing.T) {
	for _, c := range []Config{{Latency: -1}, {Loss: math.NaN()}, {Reorder: 0.1}, {Latency: ms, Reorder: 2}, {LossBurst: 0.5}, {Loss: 0.9, LossBurst: 2}} {
		if Check(c) == nil {
			t.Errorf("%+v is accepted", c)
		}
	}
}
