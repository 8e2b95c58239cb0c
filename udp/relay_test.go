package udp

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
)

func TestEachClientGetsOnlyItsOwnReplies(t *testing.T) {
	server := newPeer(t, anyPort)
	relay := listen(t, between(server))
	clients := make([]*peer, 60)
	for i := range clients {
		clients[i] = newPeer(t, anyPort)
		clients[i].send(relay.Addr(), fmt.Sprint(i))
	}
	serve(t, relay)
	sessions := map[string]netip.AddrPort{}
	for range clients {
		name, from := server.receive()
		sessions[name] = from
	}
	// Client i gets i%4 replies, interleaved with the others', and then an end mark.
	for n := range 4 {
		for i := range clients {
			if n <= i%4 {
				server.send(sessions[fmt.Sprint(i)], fmt.Sprintf("%02d has %d to come", i, i%4-n))
			}
		}
	}
	for i, client := range clients {
		for left := i % 4; left >= 0; left-- {
			client.expect(fmt.Sprintf("%02d has %d to come", i, left))
		}
	}
	equal(t, "sessions", relay.Stats().Sessions.Open, 60)
}

func TestWildcardListenerAnswersFromTheAddressWrittenTo(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has all of 127.0.0.0/8 on loopback")
	}
	for _, host := range []string{"", "0.0.0.0"} {
		server, client := newPeer(t, anyPort), newPeer(t, anyPort)
		config := between(server)
		config.Listen.Host = host
		port := start(t, config).Addr().Port()
		sessions := map[netip.AddrPort]bool{}
		for _, ip := range []string{"127.0.0.2", "127.0.0.1", "127.0.0.3", "127.0.0.2"} {
			for _, payload := range []string{"hello", ""} {
				sessions[exchange(client, netip.AddrPortFrom(netip.MustParseAddr(ip), port), server, payload)] = true
			}
		}
		equal(t, "sessions", len(sessions), 3)
	}
}

func TestAddressFamiliesInAnyPairing(t *testing.T) {
	for _, front := range []struct{ listen, client string }{
		{"127.0.0.1", "127.0.0.1"}, {"::ffff:127.0.0.1", "127.0.0.1"}, {"0.0.0.0", "127.0.0.1"},
		{"::", "127.0.0.1"}, {"", "127.0.0.1"}, {"::1", "::1"}, {"::", "::1"}, {"", "::1"},
	} {
		for _, back := range []struct{ to, server string }{
			{"127.0.0.1", "127.0.0.1"}, {"::ffff:127.0.0.1", "127.0.0.1"}, {"0.0.0.0", "127.0.0.1"},
			{"", "127.0.0.1"}, {"::1", "::1"}, {"::", "::1"},
		} {
			t.Run(fmt.Sprint(front, back), func(t *testing.T) {
				t.Parallel()
				newPeer(t, "[::1]:0")
				client, server := newPeer(t, Addr{Host: front.client}.String()), newPeer(t, Addr{Host: back.server}.String())
				relay := start(t, Config{Listen: Addr{Host: front.listen}, To: Addr{back.to, server.addr().Port()}})
				exchange(client, netip.AddrPortFrom(client.addr().Addr(), relay.Addr().Port()), server, "hello")
			})
		}
	}
}

func TestEmptyAndLargestDatagramsPassIntact(t *testing.T) {
	for _, noOffload := range []bool{false, true} {
		server, client := newPeer(t, anyPort), newPeer(t, anyPort)
		config := between(server)
		config.NoOffload = noOffload
		relay := start(t, config)
		for _, size := range []int{0, 1, 8193, 16385, 65507, 0} {
			exchange(client, relay.Addr(), server, pattern(size, size))
		}
	}
}

func TestIPv6PayloadTooLargeForIPv4IsCountedAndCostsNoOther(t *testing.T) {
	server, client := newPeer(t, anyPort), newPeer(t, "[::1]:0")
	notices := make(chan error, 2)
	config := between(server)
	config.Listen.Host, config.Notice = "::1", func(err error) { notices <- err }
	relay := listen(t, config)
	for _, payload := range []string{"before", pattern(0, 65527), "between", pattern(0, 65508), "after"} {
		client.send(relay.Addr(), payload)
	}
	stats := finish(t, relay, 5).Requests
	server.expect("before")
	server.expect("between")
	server.expect("after")
	equal(t, "forwarded", stats.Forwarded, shaper.Cost{Units: 3, Bytes: 18})
	equal(t, "dropped in sending", stats.DroppedBy[shaper.ReasonSend], 2)
	equal(t, "notices", len(notices), 1)
	if err := <-notices; !errors.Is(err, ErrSend) || !strings.Contains(err.Error(), "a 65527-byte datagram") {
		t.Errorf("the notice is %q", err)
	}
}

func TestUpstreamGoesDownAndReturns(t *testing.T) {
	server, client := newPeer(t, vacantAddr(t).String()), newPeer(t, anyPort)
	sent := make(chan string, 100)
	config := between(server)
	config.Forwarded = func(_ time.Time, way Direction, d Datagram) {
		if way == Request {
			sent <- string(d.Payload)
		}
	}
	relay := start(t, config)
	for range 5 {
		exchange(client, relay.Addr(), server, "up")
		server.Close()
		for _, payload := range []string{"lost", "lost", "last lost"} {
			client.send(relay.Addr(), payload)
		}
		for <-sent != "last lost" {
		}
		server = newPeer(t, server.addr().String())
	}
	exchange(client, relay.Addr(), server, "up")
	equal(t, "dropped", relay.Stats().Requests.Dropped.Units, 0)
}

func TestMixedSizesLeaveAQueueUnchangedAndInOrder(t *testing.T) {
	server, client := newPeer(t, anyPort), newPeer(t, anyPort)
	config := between(server)
	config.Requests = limited(t, "1000000/s")
	config.Requests.Queue.Units = 100
	config.Replies = config.Requests
	relay := start(t, config)
	session := exchange(client, relay.Addr(), server, "hello")

	random := rand.New(rand.NewPCG(1, 2))
	sizes := []int{0, 1, 64, 500, 500, 500, 1200, 1200, 1200, 1200, 1201, 9000}
	for range 20 { // so that buffers are used again
		for _, leg := range []struct {
			way      Direction
			from, to *peer
			via      netip.AddrPort
		}{{Request, client, server, relay.Addr()}, {Reply, server, client, session}} {
			queue := relay.Shaper(leg.way)
			queue.Pause()
			payloads := make([]string, 40)
			for i := range payloads {
				payloads[i] = pattern(random.Int(), sizes[random.IntN(len(sizes))])
				leg.from.send(leg.via, payloads[i])
			}
			await(t, relay, func(Stats) bool { return queue.Stats().Queued.Units == 40 })
			queue.Resume()
			for _, payload := range payloads {
				leg.to.expect(payload)
			}
		}
	}
}

func TestCloseReportsWhatWasQueued(t *testing.T) {
	server, client := newPeer(t, anyPort), newPeer(t, anyPort)
	dropped := make(chan string, 10)
	config := between(server)
	config.Requests = limited(t, "1/h")
	config.Requests.Queue.Units = 2
	config.Dropped = func(_ time.Time, _ Direction, d Datagram, why shaper.Reason) {
		dropped <- fmt.Sprintf("%s from %s to %s: %s", d.Payload, d.From, d.To, why)
	}
	relay := listen(t, config)
	for _, payload := range []string{"a", "b", "c", "d"} {
		client.send(relay.Addr(), payload)
	}
	stats := finish(t, relay, 4).Requests
	server.expect("a")
	for _, want := range []string{"d from %s to %s: queue", "b from %s to %s: closed", "c from %s to %s: closed"} {
		equal(t, "drop", <-dropped, fmt.Sprintf(want, client.addr(), relay.Addr()))
	}
	equal(t, "dropped at Close", stats.DroppedBy[shaper.ReasonClosed], 2)
	equal(t, "queued", stats.Queued.Units, 0)
}

func TestWhatArrivedBeforeAStopIsReadHoweverSlowly(t *testing.T) {
	server, client := newPeer(t, anyPort), newPeer(t, anyPort)
	config := between(server)
	config.Forwarded = func(time.Time, Direction, Datagram) { time.Sleep(10 * time.Millisecond) }
	relay := listen(t, config)
	for range 20 {
		client.send(relay.Addr(), "hello")
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	must(t, relay.Serve(stopped))
	equal(t, "forwarded", relay.Stats().Requests.Forwarded.Units, 20)
}

func TestStopLetsOutTheQueueAndTheLinkAndPassesOnAnswers(t *testing.T) {
	server, client := newPeer(t, anyPort), newPeer(t, anyPort)
	config := between(server)
	config.DrainTime = testTimeout
	config.Requests = limited(t, "100/s,leaky")
	config.Requests.Link.Latency = 20 * time.Millisecond
	config.Replies.Link.Latency = 100 * time.Millisecond
	read := make(chan struct{})
	config.Forwarded = func(_ time.Time, way Direction, d Datagram) {
		if way == Request && string(d.Payload) == "9" {
			<-read // keeps the last request under way until the first has its answer
		}
	}
	relay := listen(t, config)
	for i := range 10 {
		client.send(relay.Addr(), fmt.Sprint(i))
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	done, began := make(chan error), time.Now()
	go func() { done <- errors.Join(relay.Serve(stopped), relay.Close()) }()
	for i := range 10 {
		if session := server.expect(fmt.Sprint(i)); i == 9 {
			server.send(session, "answer")
		}
	}
	if took := time.Since(began); took < 100*time.Millisecond {
		t.Errorf("the queue and the link emptied in %v", took)
	}
	client.send(relay.Addr(), "too late")
	await(t, relay, func(s Stats) bool { return s.Requests.DroppedBy[shaper.ReasonClosed] == 1 })
	close(read)
	must(t, <-done)
	client.expect("answer")
	equal(t, "requests", relay.Stats().Requests.Received.Units, 11)
	equal(t, "forwarded", relay.Stats().Requests.Forwarded.Units, 10)
}

func TestServeRunsOnce(t *testing.T) {
	relay := listen(t, between(newPeer(t, anyPort)))
	must(t, relay.Close())
	must(t, relay.Close())
	if relay.Serve(t.Context()) == nil {
		t.Error("a closed relay served")
	}
}
