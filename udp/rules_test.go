package udp

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/udp/internal/pipeline"
	"github.com/throttle/throttle/udp/internal/rules"
	"github.com/throttle/throttle/udp/internal/socket"
)

func TestPacketAndByteLimitsApplyTogetherWithOverhead(t *testing.T) {
	server, client := newPeer(t, anyPort), newPeer(t, anyPort)
	config := between(server)
	config.Requests = limited(t, "3/day", "1000B/day")
	config.Requests.Overhead = 28
	relay := listen(t, config)
	for _, size := range []int{472, 473, 1000, 0, 0, 0} { // 500, then 501 too many, then more than ever fits
		client.send(relay.Addr(), pattern(0, size))
	}
	stats := finish(t, relay, 6).Requests
	equal(t, "forwarded", stats.Forwarded, shaper.Cost{Units: 3, Bytes: 500 + 28 + 28})
	equal(t, "over the rate", stats.DroppedBy[shaper.ReasonRate], 2)
	equal(t, "oversize", stats.DroppedBy[shaper.ReasonOversize], 1)
}

func TestRepliesAreLimitedForEachClient(t *testing.T) {
	server := newPeer(t, anyPort)
	config := between(server)
	config.Replies = limited(t, "2/day")
	config.Replies.Key = ByPrefix(32, 128)
	relay := start(t, config)
	for _, client := range []*peer{newPeer(t, anyPort), newPeer(t, "127.0.0.2:0")} {
		session := exchange(client, relay.Addr(), server, "first")
		server.send(session, "second")
		server.send(session, "third")
		client.expect("second")
	}
	stats := await(t, relay, func(s Stats) bool { return s.Replies.Received.Units == 6 })
	equal(t, "replies dropped", stats.Replies.Dropped.Units, 2)
}

func TestLimitOfTokensIsRefusedWhileRunning(t *testing.T) {
	config := between(newPeer(t, anyPort))
	config.Requests = limited(t, "2/day")
	config.Requests.Key = ByIP
	relay := listen(t, config)
	requests, replies := relay.Shaper(Request), relay.Shaper(Reply)
	for _, update := range []func(...shaper.Limit) error{requests.Update, requests.UpdateTotal, replies.Update} {
		if err := update(limited(t, "5/s", "5 tokens/s").Limits...); !errors.Is(err, rules.ErrTokens) {
			t.Errorf("the update returned %v", err)
		}
	}
	must(t, requests.Update(limited(t, "5/s").Limits...))
	must(t, requests.UpdateTotal(limited(t, "9/s").Limits...))
}

func TestPayloadKeysAndExemptions(t *testing.T) {
	server, client := newPeer(t, anyPort), newPeer(t, anyPort)
	config := between(server)
	config.Requests = limited(t, "1/day")
	config.Requests.Key = ByPayload(func(payload []byte) []byte { return payload[:1] })
	config.Requests.Pass = func(payload []byte) bool { return bytes.HasSuffix(payload, []byte("!")) }
	relay := start(t, config)
	for _, payload := range []string{"a1", "a2", "a3!", "b1!", "b2", "b3", "c1"} {
		client.send(relay.Addr(), payload)
	}
	for _, payload := range []string{"a1", "a3!", "b1!", "b2", "c1"} {
		server.expect(payload)
	}
}

// A capture is judged by rules.New on its own clock. The relay, on a simulated
// one, must let the same datagrams out at the same times.
func TestRelayDecidesAsACaptureIsJudged(t *testing.T) {
	for _, policy := range []shaper.Policy{shaper.Newest, shaper.Oldest, shaper.CoDel} {
		synctest.Test(t, func(t *testing.T) {
			r := limited(t, "20/s", "10kB/s")
			r.Key, r.Overhead, r.Queue.Units, r.Policy = ByIP, 28, 5, policy
			start := time.Now()
			note := func(log *[]string, at time.Time, d Datagram) {
				*log = append(*log, fmt.Sprintf("%s at %s", d.Payload[:4], at.Sub(start).Round(10*time.Millisecond)))
			}

			var live, offline []string
			hooks := Hooks{Forwarded: func(at time.Time, _ Direction, d Datagram) { note(&live, at, d) }}
			relay, err := newForwarder(Request, pipeline.Config{Rules: r, Send: func([]socket.Message) {}}, hooks)
			must(t, err)
			defer relay.Close()
			r.CallerClock = true
			var judge *rules.Driver[Datagram]
			judge, err = rules.New(r, func(d Datagram) (Datagram, int) { return d, len(d.Payload) },
				shaper.Hooks[Datagram]{Forward: func(d Datagram) { note(&offline, judge.Now(), d) }}, driver.Options[Datagram]{})
			must(t, err)
			defer judge.Close()

			random := rand.New(rand.NewPCG(3, 4))
			for i := range 500 {
				time.Sleep(time.Duration(random.IntN(3)) * 10 * time.Millisecond)
				synctest.Wait()
				from := netip.AddrFrom4([4]byte{192, 0, 2, byte(random.IntN(3))})
				// Costs of whole hundreds leave at whole multiples of 10 ms.
				d := Datagram{From: netip.AddrPortFrom(from, 1), Payload: fmt.Appendf(nil, "%04d%*s", i, 68+100*random.IntN(9), "")}
				judge.HandleAt(time.Now(), d)
				relay.receive(d)
				relay.endBatch()
			}
			must(t, relay.Drain(t.Context()))
			must(t, judge.Drain(t.Context()))
			if !slices.Equal(live, offline) || len(live) < 100 || len(live) > 400 {
				t.Errorf("policy %d: the relay forwarded\n%q\nand the capture\n%q", policy, live, offline)
			}
		})
	}
}
