package unread

import (
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
)

func burstOf(n int64) []shaper.Limit {
	return []shaper.Limit{{Count: n, Period: time.Second, Algorithm: shaper.TokenBucket, Burst: n}}
}

func TestRoomIsTheLeastOfTheKeysAndTheTotal(t *testing.T) {
	c := NewCounter(&shaper.Config{LimitsFor: map[string][]shaper.Limit{"network": burstOf(3)}}, true, 0)
	c.SetLimits(shaper.Stats{Limits: burstOf(10), Total: burstOf(15)})
	a, b, network := c.ClassOf([]byte("a")), c.ClassOf([]byte("b")), c.ClassOf([]byte("network"))
	check := func(what string, class, limitsOf Class, want int64) {
		t.Helper()
		if got, _ := c.RoomUnder(class, limitsOf); got != want {
			t.Errorf("%s has room for %d, want %d", what, got, want)
		}
	}
	c.Add(100, 8, a)
	c.Add(200, 1, b)
	check("a busy key", a, a, 2)
	check("a quiet key, under the total", b, b, 6)
	check("a key with a network's limits", b, network, 2)
	check("a key with no other's limits", a, Plain, 2)
	c.Forget(99)
	check("a key whose units are partly read", a, a, 2)
	c.Forget(100)
	check("a key whose units are read", a, a, 10)
}
