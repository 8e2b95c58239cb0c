package rules

import (
	"maps"
	"net/netip"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

type limitsFor = map[string][]shaper.Limit

func perDay(n int64) []shaper.Limit { return []shaper.Limit{{Count: n, Period: 24 * time.Hour}} }

// newCounter returns a check that ten datagrams from each sender let so many pass.
func newCounter(t *testing.T, key Key, names limitsFor) (*Driver[Datagram], func(want map[string]int)) {
	r := Rules{Config: shaper.Config{Limits: perDay(1), LimitsFor: names}, Key: key, BySender: true}
	got := map[string]int{}
	hooks := shaper.Hooks[Datagram]{Forward: func(d Datagram) { got[d.From.Addr().String()]++ }}
	engine, err := New(r, func(d Datagram) (Datagram, int) { return d, 0 }, hooks, driver.Options[Datagram]{})
	if err != nil {
		t.Fatal(err)
	}
	return engine, func(want map[string]int) {
		t.Helper()
		const text = "a payload that is longer than any network's name"
		payload := []byte(text)
		clear(got)
		for range 10 {
			for sender := range want {
				engine.Handle(Datagram{From: netip.AddrPortFrom(netip.MustParseAddr(sender), 1), Payload: payload})
			}
		}
		if !maps.Equal(got, want) || string(payload) != text {
			t.Errorf("forwarded %v, and the payload is %q", got, payload)
		}
	}
}

func TestKeyThatSpansBlocksGetsTheLimitOfEach(t *testing.T) {
	oneForAll := func(_ []byte, d Datagram) []byte { return d.Payload[:1] }
	engine, expect := newCounter(t, oneForAll, limitsFor{
		"10.0.0.0/8": perDay(2), "10.1.0.0/16": perDay(3), "::ffff:10.1.0.7": nil, "2001:db8::/32": perDay(4), "2001:DB8::5": perDay(5),
	})
	expect(map[string]int{"192.0.2.1": 1, "10.2.0.1": 2, "10.1.0.1": 3, "10.1.0.7": 10, "2001:db8::1": 4, "2001:db8::5": 5})
	if err := engine.UpdateLimitsFor(limitsFor{"192.0.2.9": perDay(6), "10.0.0.0/8": perDay(3)}); err != nil {
		t.Fatal(err)
	}
	expect(map[string]int{"192.0.2.9": 6, "10.2.0.1": 1})
}

func TestKeyWithinABlockKeepsWhatItSpent(t *testing.T) {
	byAddress := func(scratch []byte, d Datagram) []byte { return d.From.Addr().AppendTo(scratch) }
	engine, expect := newCounter(t, byAddress, limitsFor{"10.0.0.0/8": perDay(2)})
	expect(map[string]int{"192.0.2.1": 1, "10.0.0.1": 2, "10.0.0.2": 2})
	if err := engine.UpdateLimitsFor(limitsFor{"192.0.*": perDay(4), "10.0.0.1": perDay(7), "0.0.0.0/1": perDay(3)}); err != nil {
		t.Fatal(err)
	}
	expect(map[string]int{"192.0.2.1": 3, "10.0.0.1": 5, "10.0.0.2": 1})
}
