package capture

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/internal/link"
	"github.com/throttle/throttle/udp/internal/pipeline"
	"github.com/throttle/throttle/udp/internal/socket"
)

func unlimitedPipeline(t *testing.T, send func(payload []byte)) *pipeline.Pipeline {
	t.Helper()
	p, err := pipeline.New(pipeline.Config{Send: func(batch []socket.Message) {
		for _, m := range batch {
			send(m.Payload)
		}
	}})
	must(t, err)
	t.Cleanup(p.Close)
	return p
}

// schedule plays a capture on a fake clock, and tells when each datagram was offered.
func schedule(t *testing.T, file []byte, speed float64, loops int, stall time.Duration) (told string) {
	synctest.Test(t, func(t *testing.T) {
		var frames []frame
		start := time.Now()
		s := unlimitedPipeline(t, func(payload []byte) {
			if frames = append(frames, frame{time: epoch.Add(time.Since(start)), data: bytes.Clone(payload)}); len(frames) == 1 {
				time.Sleep(stall)
			}
		})
		_, err := (&player{ctx: t.Context(), pipeline: s, speed: speed}).playLoops(bytes.NewReader(file), loops)
		must(t, err)
		told = story(frames)
	})
	return told
}

func TestSchedules(t *testing.T) {
	for _, c := range []struct {
		name  string
		file  []byte
		speed float64
		loops int
		stall time.Duration
		want  string
	}{
		{"loops are a mean gap apart", timed(0, 10*ms, 40*ms), 1, 2, 0, "a@0 b@10 c@40 a@60 b@70 c@100"},
		{"twice as fast", timed(0, 10*ms, 40*ms), 2, 2, 0, "a@0 b@5 c@20 a@30 b@35 c@50"},
		{"one datagram", timed(0), 1, 3, 0, "a@0 a@1 a@2"},
		{"none, forever", timed(), 1, Forever, 0, ""},
		{"at full speed", timed(0, time.Hour), MaxSpeed, 1, 0, "a@0 b@0"},
		{"joined captures", timed(time.Hour, time.Hour+ms, 0, ms), 1, 1, 0, "a@0 b@1 c@1 d@2"},
		{"a hiccup is caught up", timed(0, 10*ms, 40*ms), 1, 1, 20 * ms, "a@0 b@20 c@40"},
		{"a stall moves the schedule", timed(0, 10*ms, 40*ms), 1, 1, time.Second, "a@0 b@1000 c@1030"},
	} {
		if got := schedule(t, c.file, c.speed, c.loops, c.stall); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func listenOnLoopback(t *testing.T) (*net.UDPConn, netip.AddrPort) {
	t.Helper()
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	return conn, conn.LocalAddr().(*net.UDPAddr).AddrPort()
}

func TestReplaySendsEachFlowFromItsOwnSocketAndOnlyToItsTarget(t *testing.T) {
	target, to := listenOnLoopback(t)
	bystander, named := listenOnLoopback(t)
	one, two := netip.MustParseAddrPort("127.0.0.1:1"), netip.MustParseAddrPort("127.0.0.1:2")
	long := strings.Repeat("1", 3000)
	file := pcapOf(linkRaw, slices.Concat(
		[][]byte{ipPacket(one, named, "1"), ipPacket(two, named, ""), ipPacket(two, named, "snapped")[:30]},
		fragments(ipPacket(one, named, long), 1, 1480), fragments(ipPacket(one, named, long), 2, 1480)[1:])...)
	p, err := NewReplay(ReplayConfig{To: to, Rules: limitedTo(t, "1000/s"), Speed: MaxSpeed, Loops: 2})
	must(t, err)
	summary, err := p.Run(t.Context(), bytes.NewReader(file))
	must(t, err)
	if stats := p.Stats(); stats.Forwarded.Units != 6 || stats.DroppedBy[ReasonSnapped] != 2 || summary.Incomplete != 1 {
		t.Fatalf("got %+v, %+v", stats, summary)
	}

	bySocket, buffer := map[netip.AddrPort][]int{}, make([]byte, 1<<16)
	for range 6 {
		n, from, err := target.ReadFromUDPAddrPort(buffer)
		must(t, err)
		bySocket[from] = append(bySocket[from], n)
	}
	for _, sizes := range bySocket {
		if got := fmt.Sprint(sizes); got != "[1 3000 1 3000]" && got != "[0 0]" {
			t.Errorf("sizes by socket: %v", bySocket)
		}
	}
	must(t, bystander.SetReadDeadline(time.Now().Add(10*ms)))
	if _, err := bystander.Read(buffer); err == nil {
		t.Error("an address in the capture got a datagram")
	}
}

func TestReplayCountsWhatCannotBeSent(t *testing.T) {
	_, to := listenOnLoopback(t)
	tooLargeForIPv4 := ipPacket(client6, server6, strings.Repeat("x", maxIPv4Payload+1))
	p, err := NewReplay(ReplayConfig{To: to})
	must(t, err)
	_, err = p.Run(t.Context(), bytes.NewReader(pcapOf(linkRaw, tooLargeForIPv4, hello)))
	if stats := p.Stats(); err == nil || stats.Forwarded.Units != 1 || stats.DroppedBy[shaper.ReasonSend] != 1 {
		t.Errorf("got %+v, %v", stats, err)
	}
}

func TestAWaitingReplayEndsWithItsContext(t *testing.T) {
	target, to := listenOnLoopback(t)
	p, err := NewReplay(ReplayConfig{To: to, Rules: limitedTo(t, "1/h"), Speed: MaxSpeed, Loops: Forever})
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = target.Read(make([]byte, 10))
		cancel()
	}()
	_, err = p.Run(ctx, bytes.NewReader(timed(0, 0)))
	if stats := p.Stats(); !errors.Is(err, context.Canceled) || stats.Forwarded.Units != 1 || stats.Queued.Units != 0 {
		t.Errorf("got %+v, %v", stats, err)
	}
}

func TestACaptureTooLargeForTheLoopCacheIsReadAgain(t *testing.T) {
	frames := slices.Repeat([][]byte{ipPacket(client4, server4, strings.Repeat("x", maxIPv4Payload))}, loopCacheSize/maxIPv4Payload+1)
	file := pcapOf(linkRaw, frames...)
	s := unlimitedPipeline(t, func([]byte) {})
	_, err := (&player{ctx: t.Context(), pipeline: s, speed: MaxSpeed}).playLoops(bytes.NewReader(file), 2)
	if got := s.Stats().Forwarded.Units; err != nil || got != 2*int64(len(frames)) {
		t.Errorf("%d datagrams, %v", got, err)
	}
	if _, err = (&player{ctx: t.Context(), pipeline: s, speed: MaxSpeed}).playLoops(bytes.NewBuffer(file), 2); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("from a pipe: %v", err)
	}
}

func TestALongGapIsAnnouncedBeforeItIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := unlimitedPipeline(t, func([]byte) {})
		var told string
		start := time.Now()
		p := &player{ctx: t.Context(), pipeline: s, speed: 1, onLongGap: func(wait time.Duration) { told += fmt.Sprint(wait, " after ", time.Since(start)) }}
		_, err := p.playLoops(bytes.NewReader(timed(0, time.Minute, time.Hour)), 1)
		if err != nil || told != "59m0s after 1m0s" {
			t.Errorf("told %q, %v", told, err)
		}
	})
}

// replayed returns the payloads that a server gets, in order.
func replayed(t *testing.T, config ReplayConfig, file []byte) (string, Summary) {
	t.Helper()
	server, to := listenOnLoopback(t)
	config.To = to
	config.Speed = MaxSpeed
	p, err := NewReplay(config)
	must(t, err)
	summary, err := p.Run(t.Context(), bytes.NewReader(file))
	must(t, err)
	var payloads []byte
	buffer := make([]byte, 100)
	for range p.Stats().Forwarded.Units {
		n, err := server.Read(buffer)
		must(t, err)
		payloads = append(payloads, buffer[:n]...)
	}
	return string(payloads), summary
}

func TestReplaySendsRequestsInTheCapturesOrder(t *testing.T) {
	peer1, peer2 := netip.MustParseAddrPort("192.0.2.7:123"), netip.MustParseAddrPort("192.0.2.8:123")
	file := pcapOf(linkRaw, // replies are capitals
		ipPacket(client4, server4, "a"), ipPacket(peer1, peer2, "n"), ipPacket(server4, client4, "A"), ipPacket(client4, server4, "b"),
		ipPacket(peer2, peer1, "N"), ipPacket(peer1, peer2, "o"), ipPacket(client4, server4, "c"),
		ipPacket(server6, client6, "X"), ipPacket(client6, server6, "y")) // the capture began after x
	for _, c := range []struct {
		config              ReplayConfig
		want                string
		replies, otherPorts int
	}{
		{ReplayConfig{}, "anbocX", 3, 0},
		{ReplayConfig{Loops: 2}, "anbocXanbocX", 3, 0},
		{ReplayConfig{BothWays: true}, "anAbNocXy", 0, 0},
		{ReplayConfig{Port: 53}, "abcy", 0, 5},
		{ReplayConfig{Port: 123}, "no", 1, 6},
		{ReplayConfig{Port: 123, BothWays: true}, "nNo", 0, 6},
	} {
		if got, summary := replayed(t, c.config, file); got != c.want || summary.Replies != c.replies || summary.OtherPorts != c.otherPorts {
			t.Errorf("%+v: sent %s, want %s; %+v", c.config, got, c.want, summary)
		}
	}
}

func TestABusyConversationIsNeverForgotten(t *testing.T) {
	var c conversations
	isReply := func(from, to netip.AddrPort) bool { return c.isReply(link.FlowOf(from, to), from, to) }
	isReply(client4, server4)
	for i := range 2*maxConversations + 2000 {
		stranger := netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), 1)
		if isReply(stranger, server4) || i%1000 == 0 && !isReply(server4, client4) {
			t.Fatalf("wrong after %d conversations", i)
		}
	}
	if n := len(c.recent) + len(c.older); n > 2*maxConversations {
		t.Errorf("%d are remembered", n)
	}
}

func TestOneSeedLosesTheSameRequestsLiveAndOffline(t *testing.T) {
	file := pcapOf(linkRaw)
	for i := range 100 {
		at := time.Duration(i) * ms
		file = slices.Concat(file, pcapRecord(little, at, ipPacket(client4, server4, fmt.Sprint(i, " "))), pcapRecord(little, at, ipPacket(server4, client4, "")))
	}
	lossy := udp.Rules{Link: udp.Link{Loss: 0.3, Seed: 7, Latency: ms, Jitter: ms}}
	live, _ := replayed(t, ReplayConfig{Rules: lossy}, file)
	var offline []byte
	for _, f := range filter(t, lossy, file).forwarded {
		offline = append(offline, f.data[ipv4HeaderSize+udpHeaderSize:]...)
	}
	if kept := len(strings.Fields(live)); live != string(offline) || kept < 55 || kept > 85 {
		t.Errorf("live: %s\noffline: %s", live, offline)
	}
}
