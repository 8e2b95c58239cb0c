package main

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"
)

func init() {
	suites["capture"] = suite{about: "shaping a capture of two million packets", run: shapeCaptures}
	suites["replay"] = suite{about: "replaying a capture in real time", run: replayCaptures}
}

const (
	capturePackets = 2_000_000
	captureRate    = 100_000 // packets a second
)

func shapeCaptures(b *bench) {
	b.writeCapture("in.pcap", capturePackets)
	b.writeCapture("in.pcapng", capturePackets)
	// tcpdump writes to stdout because, run as root, it gives up the right to this folder.
	tcpdump := func(format string) peer {
		return peer{"tcpdump", "tcpdump -n -r in." + format + " -w - udp > out; rm out"}
	}
	editcap := func(format string) peer {
		return peer{"editcap", fmt.Sprintf("editcap -F %s in.%[1]s out; rm out", format)}
	}
	for _, c := range []struct {
		work, format, flags string
		peers               []peer
		target              target
	}{
		{"pcap, every packet kept", "pcap", "-r 1000000/s", []peer{editcap("pcap"), tcpdump("pcap")}, timesPeer(2)},
		{"pcapng, every packet kept", "pcapng", "-r 1000000/s", []peer{editcap("pcapng"), tcpdump("pcapng")}, timesPeer(2)},
		{"pcap, half dropped", "pcap", "-r 50000/s", []peer{tcpdump("pcap")}, timesPeer(1)},
		{"pcap, half dropped and half queued", "pcap", "-r 50000/s --queue 1000", []peer{tcpdump("pcap")}, timesPeer(1)},
		{"pcap, over a link with latency, jitter and loss", "pcap", "--latency 50ms --jitter 5ms --loss 1%", []peer{tcpdump("pcap")}, target{}},
	} {
		r := row{work: c.work, unit: moreIsBetter("M packets/s"), target: c.target}
		b.compareScripts(r, capturePackets/1e6, fmt.Sprintf("throttle pcap in.%s -q %s -o out && rm out", c.format, c.flags), c.peers...)
	}
	const shape = " | $METER throttle pcap - -q -r 50000/s --queue 1000 -o /dev/null"
	b.peakMemory("peak memory", target{}, "cat in.pcapng"+shape)
	b.peakMemory("peak memory at five times the size", target{}, "for i in {1..5}; do cat in.pcapng; done"+shape)
	b.peakMemory("peak memory with a full queue", atMost(160), "$METER throttle pcap in.pcap -q -r 1000/s --max-delay 1h -o /dev/null")
	b.peakMemory("compare, peak memory with full queues", atMost(160), "$METER throttle compare in.pcap -r 1000/s --max-delay 1h")
}

// writeCapture writes Ethernet frames with small payloads from many clients,
// which arrive at random at captureRate.
func (b *bench) writeCapture(name string, packets int) {
	file := must(os.Create(filepath.Join(b.dir, name)))
	defer file.Close()
	out := bufio.NewWriter(file)
	pcap := pcapgo.NewWriterNanos(out)
	write, flush := pcap.WritePacket, out.Flush
	if filepath.Ext(name) == ".pcapng" {
		pcapng := must(pcapgo.NewNgWriter(file, layers.LinkTypeEthernet))
		write, flush = pcapng.WritePacket, pcapng.Flush
	} else {
		check(pcap.WriteFileHeader(math.MaxUint16, layers.LinkTypeEthernet))
	}
	s, buffer := newSource(), gopacket.NewSerializeBuffer()
	frame := gopacket.CaptureInfo{Timestamp: s.now}
	link := &layers.Ethernet{SrcMAC: make([]byte, 6), DstMAC: make([]byte, 6), EthernetType: layers.EthernetTypeIPv4}
	ip := &layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolUDP, DstIP: net.IPv4(192, 0, 2, 1)}
	payload := make(gopacket.Payload, 250)
	for range packets {
		client := s.clients.Uint64() % 1000
		ip.SrcIP = net.IPv4(198, 18, byte(client>>8), byte(client))
		ports := &layers.UDP{SrcPort: layers.UDPPort(30000 + client), DstPort: 9000}
		check(gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, link, ip, ports, payload[:30+s.IntN(220)]))
		frame.Timestamp = frame.Timestamp.Add(time.Duration(s.ExpFloat64() * float64(time.Second/captureRate)))
		frame.CaptureLength, frame.Length = len(buffer.Bytes()), len(buffer.Bytes())
		check(write(frame, buffer.Bytes()))
	}
	check(errors.Join(flush(), file.Sync()))
}

func replayCaptures(b *bench) {
	b.writeCapture("replay.pcap", captureRate)
	for _, c := range []struct{ work, flags string }{
		{"100,000/s as the limit, error of the rate", "-r 100000/s --speed max"},
		{"100,000/s as recorded, error of the rate", "-r unlimited"},
	} {
		if b.wants(c.work) {
			rate := b.receivedRate("throttle pcap replay.pcap -q --loop 4 " + c.flags)
			b.add(row{work: c.work, unit: lessIsBetter("%"), ours: 100 * math.Abs(rate/captureRate-1), target: atMost(0.5)})
		}
	}
}

// receivedRate counts the datagrams that a command gets through to a plain socket,
// over the time from the first to the last.
func (b *bench) receivedRate(command string) (perSecond float64) {
	conn := listenUDP()
	defer conn.Close()
	check(conn.SetReadBuffer(16 << 20))
	ended := make(chan error, 1)
	go func() {
		err := attempt(func() { b.shell(fmt.Sprintf("%s --to %s", command, conn.LocalAddr())) })
		ended <- errors.Join(err, conn.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
	}()
	var first, last time.Time
	count, buffer := 0, make([]byte, 2048)
	for ; ; count++ {
		if _, err := conn.Read(buffer); err != nil {
			check(<-ended)
			return float64(count-1) / last.Sub(first).Seconds()
		}
		if last = time.Now(); count == 0 {
			first = last
		}
	}
}
