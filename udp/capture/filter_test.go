package capture

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/timeline"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/internal/pipeline"
	"github.com/throttle/throttle/udp/internal/socket"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func limitedTo(t testing.TB, limit string) (r udp.Rules) {
	t.Helper()
	parsed, err := shaper.ParseLimit(limit)
	must(t, err)
	r.Limits = []shaper.Limit{parsed}
	return r
}

// timed is a raw IP capture of datagrams named a, b, c at the given times.
func timed(times ...time.Duration) []byte {
	file := pcapOf(linkRaw)
	for i, after := range times {
		file = append(file, pcapRecord(little, after, ipPacket(client4, server4, string(rune('a'+i))))...)
	}
	return file
}

// story gives the last byte and the time of each frame.
func story(frames []frame) string {
	var words []string
	for _, f := range frames {
		words = append(words, fmt.Sprintf("%c@%d", f.data[len(f.data)-1], f.time.Sub(epoch).Milliseconds()))
	}
	return strings.Join(words, " ")
}

type filtered struct {
	forwarded, dropped []frame
	Summary
	shaper.Stats
	err error
}

func filter(t testing.TB, limits udp.Rules, file []byte) (got filtered) {
	t.Helper()
	f, err := NewFilter(limits, nil)
	must(t, err)
	var forwarded, dropped bytes.Buffer
	r := mustOpen(t, file)
	got.Summary, got.err = f.Run(t.Context(), r, NewWriter(&forwarded, r.Format()), NewWriter(&dropped, r.Format()))
	got.forwarded, got.dropped, got.Stats = mustRead(t, forwarded.Bytes()), mustRead(t, dropped.Bytes()), f.Stats()
	return got
}

func TestFilterStories(t *testing.T) {
	const year = 365 * 24 * time.Hour
	other := func(after time.Duration) []byte { return pcapRecord(little, after, []byte("not IP: ?")) }
	f := fragments(ipPacket(client4, server4, "0000000x0000000y0000000z"), 1, 16)
	fragmented := func(after time.Duration) []byte {
		return slices.Concat(pcapRecord(little, after, f[1]), other(after+ms), pcapRecord(little, after+2*ms, f[0]))
	}
	for _, c := range []struct {
		name, limit        string
		file               []byte
		forwarded, dropped string
	}{
		{"policed", "2/s", timed(0, ms, 2*ms, 500*ms), "a@0 b@1 d@500", "c@2"},
		{"queued, among other frames", "2/s,leaky", slices.Concat(timed(0, 0, 0, 0), other(700*ms)), "a@0 b@500 ?@700 c@1000", "d@0"},
		{"judged in time order, written in file order", "10/s,burst=1", timed(200*ms, 0, 100*ms, 50*ms), "a@200 b@0 c@100", "d@50"},
		{"one wild time", "10/s,burst=2", timed(0, year, 100*ms, 200*ms, 300*ms), "a@0 b@31536000000 c@100 d@200 e@300", ""},
		{"a jump back refills nothing", "2/day", timed(time.Hour, time.Hour+ms, 0, ms), "a@3600000 b@3600001", "c@0 d@1"},
		{"a queue carries on, in the file's new times", "2/s,leaky", timed(time.Minute, time.Minute, 0, 600*ms), "a@60000 b@500 c@1000 d@1500", ""},
		{"fragments pass as one", "1/s", slices.Concat(timed(), fragmented(0), fragmented(10*ms)), "z@0 ?@1 x@2 ?@11", "z@10 x@12"},
		{"fragments wait as one", "1/s,leaky", slices.Concat(timed(0), fragmented(10*ms)), "a@0 ?@11 z@1000 x@1000", ""},
		{"repeated fragments share the fate", "1/s", pcapOf(linkRaw, f[0], f[0], f[1], f[1], f[0], f[0], f[1], f[1]), "x@0 x@1 z@2 z@3", "x@4 x@5 z@6 z@7"},
		{"a lone fragment is no datagram", "1/s", slices.Concat(timed(0), pcapRecord(little, ms, f[0])), "a@0 x@1", ""},
	} {
		got := filter(t, limitedTo(t, c.limit), c.file)
		if got.err != nil || story(got.forwarded) != c.forwarded || story(got.dropped) != c.dropped {
			t.Errorf("%s: forwarded %s, dropped %s, %v", c.name, story(got.forwarded), story(got.dropped), got.err)
		}
	}
}

func TestTheLinkComesAfterTheLimit(t *testing.T) {
	r := limitedTo(t, "2/s,leaky")
	r.Link.Latency = 50 * ms
	file := slices.Concat(timed(0, 0, 0, 0), pcapRecord(little, 20*ms, []byte("not IP: ?")), pcapRecord(little, 600*ms, ipPacket(server4, client4, "R")))
	got := filter(t, r, file)
	if story(got.forwarded) != "?@20 a@50 b@550 c@1050 R@1550" || story(got.dropped) != "d@0" || got.Forwarded.Units != 4 {
		t.Errorf("forwarded %s, dropped %s; %+v", story(got.forwarded), story(got.dropped), got.Stats)
	}
}

func TestJitterKeepsEachFlowsOrderAndLossIsCounted(t *testing.T) {
	const each = 2000
	file := pcapOf(linkRaw)
	for i := range each {
		for _, from := range []netip.AddrPort{client4, netip.AddrPortFrom(client4.Addr(), 1)} {
			file = append(file, pcapRecord(little, time.Duration(i)*ms, ipPacket(from, server4, fmt.Sprint(i)))...)
		}
	}
	got := filter(t, udp.Rules{Link: udp.Link{Latency: 50 * ms, Jitter: 10 * ms, Loss: 0.1}}, file)
	if lost := got.DroppedBy[udp.ReasonLoss]; lost < 340 || lost > 460 || int(lost) != len(got.dropped) || len(got.forwarded)+len(got.dropped) != 2*each {
		t.Errorf("%d frames kept and %d lost; %+v", len(got.forwarded), len(got.dropped), got.Stats)
	}
	next := map[uint16]int{}
	for i, f := range got.forwarded {
		port := big.Uint16(f.data[ipv4HeaderSize:])
		n, err := strconv.Atoi(string(f.data[ipv4HeaderSize+udpHeaderSize:]))
		must(t, err)
		delay := f.time.Sub(epoch) - time.Duration(n)*ms
		if n < next[port] || delay < 40*ms || delay > 60*ms || i > 0 && f.time.Before(got.forwarded[i-1].time) {
			t.Fatalf("datagram %d of port %d is frame %d, after %v", n, port, i, delay)
		}
		next[port] = n + 1
	}
}

func TestEachDirectionHasItsOwnLink(t *testing.T) {
	const each = 20_000
	file := pcapOf(linkRaw)
	for i := range each {
		at := time.Duration(i) * ms
		file = append(file, pcapRecord(little, at, ipPacket(client4, server4, fmt.Sprint(i)))...)
		file = append(file, pcapRecord(little, at, ipPacket(server4, client4, fmt.Sprint(i)))...)
	}
	f, err := NewFilter(udp.Rules{Link: udp.Link{Loss: 0.1, LossBurst: 5}}, nil)
	must(t, err)
	f.ReplyLink = udp.Link{Latency: 40 * ms, Reorder: 0.25}
	var out bytes.Buffer
	_, err = f.Run(t.Context(), mustOpen(t, file), NewWriter(&out, Pcap), nil)
	must(t, err)
	var next, lost, bursts int
	var latest time.Time
	replyDelays := map[time.Duration]int{}
	for _, f := range mustRead(t, out.Bytes()) {
		n, err := strconv.Atoi(string(f.data[ipv4HeaderSize+udpHeaderSize:]))
		must(t, err)
		delay, isReply := f.time.Sub(epoch)-time.Duration(n)*ms, big.Uint16(f.data[ipv4HeaderSize:]) == server4.Port()
		if f.time.Before(latest) || !isReply && delay != 0 {
			t.Fatalf("datagram %d is out of place, after %v", n, delay)
		}
		if latest = f.time; isReply {
			replyDelays[delay]++
			continue
		}
		lost += n - next
		bursts += min(n-next, 1)
		next = n + 1
	}
	near := func(got, want int) bool { return want*85/100 <= got && got <= want*115/100 }
	if !near(lost, each/10) || !near(bursts, lost/5) || !near(replyDelays[0], each/4) || replyDelays[0]+replyDelays[40*ms] != each {
		t.Errorf("%d requests were lost in %d bursts; replies took %v", lost, bursts, replyDelays)
	}
}

func TestFilterLeavesOtherPortsAlone(t *testing.T) {
	f, err := NewFilter(limitedTo(t, "1/day"), nil)
	must(t, err)
	f.Port = server4.Port()
	reply := fragments(ipPacket(server4, client4, "0000000X0000000Y"), 1, 16)
	file := pcapOf(linkRaw, reply[0], reply[1], ipPacket(client4, server4, "a"), ipPacket(client4, server4, "b"), reply[0], reply[1])
	var out bytes.Buffer
	summary, err := f.Run(t.Context(), mustOpen(t, file), NewWriter(&out, Pcap), nil)
	if got := story(mustRead(t, out.Bytes())); err != nil || got != "X@0 Y@1 a@2 X@4 Y@5" || summary.OtherPorts != 2 || f.Stats().Received.Units != 2 {
		t.Errorf("got %s, %+v, %v", got, summary, err)
	}
}

func TestALimitRefusesTwoInterleavedClocks(t *testing.T) {
	file := pcapOf(linkRaw)
	for i := range 200 {
		file = append(file, pcapRecord(little, time.Duration(i)*time.Second+time.Duration(i%2)*2*time.Hour, hello)...)
	}
	if got := filter(t, limitedTo(t, "10/s"), file); !errors.Is(got.err, timeline.ErrDisorder) {
		t.Errorf("got %+v, %v", got.Stats, got.err)
	}
	if got := filter(t, udp.Rules{}, file); got.err != nil || len(got.forwarded) != 200 {
		t.Errorf("with no limit, times do not matter: %+v, %v", got.Stats, got.err)
	}
}

func TestASnappedDatagramCostsItsWholeSize(t *testing.T) {
	snapped := ipPacket(client4, server4, strings.Repeat("x", 600))[:40]
	if got := filter(t, limitedTo(t, "1000B/s"), pcapOf(linkRaw, snapped, snapped)); got.Forwarded != (shaper.Cost{Units: 1, Bytes: 600}) {
		t.Errorf("got %+v", got.Stats)
	}
}

// busyCapture is larger than a walk holds, slightly out of order, and strewn
// with fragments, some of them lost.
func busyCapture() []byte {
	random := rand.New(rand.NewPCG(1, 2))
	file := pcapOf(linkRaw)
	for i := 0; len(file) < maxHeldBytes*3/2; i++ {
		frames := [][]byte{ipPacket(client4, server4, fmt.Sprintf("%*d", random.IntN(9000), i))}
		if i%10 == 0 {
			frames = fragments(frames[0], uint16(i), 1480)[random.IntN(2):]
		}
		for _, data := range frames {
			file = append(file, pcapRecord(little, time.Duration(i+random.IntN(20))*10*time.Microsecond, data)...)
		}
	}
	return file
}

func sameFrame(a, b frame) bool { return sameBytes(a, b) && a.time.Equal(b.time) }

func TestNoFrameIsLostOrChanged(t *testing.T) {
	file := busyCapture()
	frames := mustRead(t, file)
	if got := filter(t, limitedTo(t, "unlimited"), file); !slices.EqualFunc(got.forwarded, frames, sameFrame) || got.Incomplete == 0 {
		t.Errorf("with no limit, %d frames of %d; %+v", len(got.forwarded), len(frames), got.Summary)
	}
	limited := limitedTo(t, "30000/s")
	limited.Queue.Units = 500
	got, again := filter(t, limited, file), filter(t, limited, zipped(file))
	if !slices.EqualFunc(got.forwarded, again.forwarded, sameFrame) || got.Dropped.Units == 0 || got.Received.Units != int64(got.Datagrams) {
		t.Errorf("two runs: %+v and %+v", got.Stats, again.Stats)
	}
	all, byData := slices.Concat(got.forwarded, got.dropped), func(a, b frame) int { return bytes.Compare(a.data, b.data) }
	slices.SortFunc(all, byData)
	slices.SortFunc(frames, byData)
	if !slices.EqualFunc(all, frames, sameBytes) {
		t.Error("forwarded and dropped together are not the input")
	}
}

func TestFramesStayIntactWhileEntriesAreReused(t *testing.T) {
	const frames = 4 * maxHeldFrames
	file, packet := pcapOf(linkRaw), ipPacket(client4, server4, "1234")
	for i := range frames {
		big.PutUint32(packet[len(packet)-4:], uint32(i))
		file = appendWords(file, 1, uint32(i)*10_000, uint32(len(packet)), uint32(len(packet)))
		file = append(file, packet...)
	}
	limited := limitedTo(t, "50000/s")
	limited.Queue.Units = 100
	got := filter(t, limited, file)
	seen := make([]bool, frames)
	for _, part := range [][]frame{got.forwarded, got.dropped} {
		previous := -1
		for _, f := range part {
			n := int(big.Uint32(f.data[len(f.data)-4:]))
			if n <= previous || seen[n] {
				t.Fatalf("frame %d comes after %d, or twice", n, previous)
			}
			previous = n
			seen[n] = true
		}
	}
	if slices.Contains(seen, false) || got.Forwarded.Units != int64(len(got.forwarded)) || len(got.forwarded) > frames/2+101 {
		t.Errorf("%d forwarded and %d dropped of %d; %+v", len(got.forwarded), len(got.dropped), frames, got.Stats)
	}
}

func TestADatagramDroppedFromAQueueStillHasItsPayload(t *testing.T) {
	file := pcapOf(linkRaw)
	for i := range 4 * maxHeldFrames { // so that the input's buffers are reused meanwhile
		from := netip.AddrPortFrom(client4.Addr(), uint16(i))
		file = append(file, pcapRecord(little, time.Duration(i)*ms, ipPacket(from, server4, fmt.Sprintf("%100d", from.Port())))...)
	}
	r := limitedTo(t, "1/s")
	r.Queue.Units, r.Policy = 2*maxHeldFrames, shaper.Oldest
	changed := 0
	f, err := NewFilter(r, func(d udp.Datagram, _ shaper.Reason) {
		if string(d.Payload) != fmt.Sprintf("%100d", d.From.Port()) {
			changed++
		}
	})
	must(t, err)
	_, err = f.Run(t.Context(), mustOpen(t, file), NewWriter(io.Discard, Pcap), nil)
	if dropped := f.Stats().Dropped.Units; err != nil || dropped == 0 || changed > 0 {
		t.Errorf("%d of %d payloads were changed, %v", changed, dropped, err)
	}
}

// The relay is a pipeline on the real clock, as package udp's tests show.
func TestFilterDecidesAsTheRelayDoes(t *testing.T) {
	for _, algorithm := range []string{"token", "leaky", "fixed", "sliding", "rolling"} {
		for _, policy := range []shaper.Policy{shaper.Newest, shaper.Oldest, shaper.CoDel} {
			synctest.Test(t, func(t *testing.T) {
				r := limitedTo(t, "10/s,"+algorithm)
				r.Key, r.Policy = udp.ByIP, policy
				var live, offline []string
				relay, err := pipeline.New(pipeline.Config{Rules: r, Send: func(batch []socket.Message) {
					for _, m := range batch {
						live = append(live, fmt.Sprint(string(m.Payload), time.Now().UnixNano()))
					}
				}})
				must(t, err)
				defer relay.Close()

				file, random := pcapOf(linkRaw), rand.New(rand.NewPCG(5, 6))
				for i := range 400 {
					time.Sleep(time.Duration(random.IntN(3)) * 20 * ms)
					synctest.Wait()
					d := udp.Datagram{From: []netip.AddrPort{client4, server4}[random.IntN(2)], To: server4, Payload: fmt.Appendf(nil, "%d at ", i)}
					relay.Handle([]pipeline.Unit{{Datagram: d, Size: len(d.Payload)}})
					file = append(file, pcapRecord(little, time.Since(epoch), ipPacket(d.From, d.To, string(d.Payload)))...)
				}
				must(t, relay.Drain(t.Context()))
				for _, f := range filter(t, r, file).forwarded {
					offline = append(offline, fmt.Sprint(string(f.data[ipv4HeaderSize+udpHeaderSize:]), f.time.UnixNano()))
				}
				if !slices.Equal(live, offline) || len(live) < 100 || len(live) > 300 {
					t.Errorf("%s, policy %d: the relay forwarded\n%q\nand the filter\n%q", algorithm, policy, live, offline)
				}
			})
		}
	}
}

func TestWhatCameBeforeAFaultIsKept(t *testing.T) {
	file := timed(0, 0, 0)
	got := filter(t, limitedTo(t, "2/s,leaky"), file[:len(file)-1])
	if !errors.Is(got.err, errCutShort) || story(got.forwarded) != "a@0 b@500" {
		t.Errorf("forwarded %s, %v", story(got.forwarded), got.err)
	}
}

func TestFilterStopsWhileItsInputIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silence, end := io.Pipe()
		defer end.Close()
		r, err := NewReader(io.MultiReader(bytes.NewReader(timed(0, ms)), silence))
		must(t, err)
		f, err := NewFilter(udp.Rules{}, nil)
		must(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var out bytes.Buffer
		if _, err := f.Run(ctx, r, NewWriter(&out, Pcap), nil); !errors.Is(err, context.DeadlineExceeded) || story(mustRead(t, out.Bytes())) != "a@0 b@1" {
			t.Errorf("got % x, %v", out.Bytes(), err)
		}
	})
}

func TestFilterReportsAFullDisk(t *testing.T) {
	f, err := NewFilter(udp.Rules{}, nil)
	must(t, err)
	if _, err := f.Run(t.Context(), mustOpen(t, timed(0)), NewWriter(&fakeDisk{room: 30}, Pcap), nil); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
	if stats := f.Stats(); stats.Forwarded.Units != 0 || stats.Dropped.Units != 1 {
		t.Errorf("what is not in the file was not forwarded: %+v", stats)
	}
}

func BenchmarkFilter(b *testing.B) {
	const datagrams = 1_000_000
	file, frame := pcapOf(linkEthernet), ethernet(0x0800, ipPacket(client4, server4, strings.Repeat("x", 100)))
	for i := range datagrams {
		file = append(file, pcapRecord(little, time.Duration(i)*10*time.Microsecond, frame)...)
	}
	for _, limit := range []string{"unlimited", "50000/s", "50000/s leaky"} {
		b.Run(limit, func(b *testing.B) {
			for b.Loop() {
				f, err := NewFilter(limitedTo(b, strings.ReplaceAll(limit, " ", ",")), nil)
				must(b, err)
				_, err = f.Run(b.Context(), mustOpen(b, file), NewWriter(io.Discard, Pcap), nil)
				must(b, err)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*datagrams), "ns/datagram")
		})
	}
}

func TestBulkAStatedQueueHoldsThatManyAndTheDefaultCountsTrueMemory(t *testing.T) {
	const offered, mostByDefault = 250_000, 64 << 20 / entrySize * 3 / 4
	queued := func(r udp.Rules) int64 {
		f, err := NewFilter(r, nil)
		must(t, err)
		file := slices.Concat(pcapOf(linkRaw), bytes.Repeat(pcapRecord(little, 0, hello), offered))
		_, err = f.Run(t.Context(), mustOpen(t, file), NewWriter(io.Discard, Pcap), nil)
		must(t, err)
		return f.Stats().Forwarded.Units - 1 // the first did not wait
	}
	stated, byDelay := limitedTo(t, "1/s"), limitedTo(t, "1/s")
	stated.Queue.Units = offered - 10
	byDelay.MaxDelay = 100 * time.Hour
	if got := queued(stated); got != stated.Queue.Units {
		t.Errorf("%d of %d are queued", got, stated.Queue.Units)
	}
	for _, r := range []udp.Rules{byDelay, {Link: udp.Link{Latency: time.Hour}}} {
		if got := queued(r); got > mostByDefault || got < mostByDefault/2 {
			t.Errorf("%d are held under %+v", got, r)
		}
	}
}

func TestPaddingCountsAgainstTheMemoryOfQueues(t *testing.T) {
	const frames, padding = 100, maxFrameSize - 100
	frame := pcapRecord(little, 0, append(ipPacket(client4, server4, "x"), make([]byte, padding)...))
	input := []io.Reader{bytes.NewReader(pcapHeader(little, maxFrameSize, linkRaw))}
	for range frames {
		input = append(input, bytes.NewReader(frame))
	}
	r, err := NewReader(io.MultiReader(input...))
	must(t, err)
	limited := limitedTo(t, "1/s")
	limited.Queue.Bytes = 1 << 20
	f, err := NewFilter(limited, nil)
	must(t, err)
	_, err = f.Run(t.Context(), r, NewWriter(io.Discard, Pcap), nil)
	if got := f.Stats().Forwarded.Units; err != nil || got < 64 || got > 66 {
		t.Errorf("%d of %d were forwarded, %v", got, frames, err)
	}
}
