package main

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/throttle/throttle/udp/capture"
)

func init() {
	register("capture", "shaping a capture of two million packets", shapeCaptures)
	register("replay", "replaying a capture in real time", replayCaptures)
}

const (
	capturePackets = 2_000_000
	captureRate    = 100_000 // packets a second
)

func shapeCaptures(b *bench) error {
	if err := errors.Join(b.writeCapture("in.pcap", capture.Pcap, capturePackets), b.writeCapture("in.pcapng", capture.Pcapng, capturePackets)); err != nil {
		return err
	}
	// tcpdump writes to stdout because, run as root, it gives up the right to this folder.
	tcpdump := func(format string) peer {
		return peer{"tcpdump", "tcpdump -n -r in." + format + " -w - udp > out; rm out"}
	}
	editcap := func(format string) peer {
		return peer{"editcap", fmt.Sprintf("editcap -F %s in.%[1]s out; rm out", format)}
	}
	for _, c := range []struct {
		work, format, flags string
		peer                func(format string) peer
		target              target
	}{
		{"pcap, every packet kept", "pcap", "-r 1000000/s", tcpdump, timesPeer(1)},
		{"pcap, every packet kept", "pcap", "-r 1000000/s", editcap, timesPeer(2)},
		{"pcap, every packet kept; editcap writing its default, pcapng", "pcap", "-r 1000000/s", func(string) peer { return peer{"editcap", "editcap in.pcap out; rm out"} }, timesPeer(2)},
		{"pcapng, every packet kept", "pcapng", "-r 1000000/s", tcpdump, timesPeer(1)},
		{"pcapng, every packet kept", "pcapng", "-r 1000000/s", editcap, timesPeer(2)},
		{"pcap, half dropped", "pcap", "-r 50000/s", tcpdump, timesPeer(1)},
		{"pcap, by address", "pcap", "-r 100/s -k ip", tcpdump, target{}},
		{"pcap, half dropped and half queued", "pcap", "-r 50000/s --queue 1000", tcpdump, timesPeer(1)},
		{"pcap, over a link with latency, jitter and loss", "pcap", "--latency 50ms --jitter 5ms --loss 1%", tcpdump, target{}},
	} {
		r := row{work: c.work, unit: moreIsBetter("M packets/s"), target: c.target}
		ours := fmt.Sprintf("throttle pcap in.%s -q %s -o out && rm out", c.format, c.flags)
		if err := b.race(r, capturePackets/1e6, ours, c.peer(c.format)); err != nil {
			return err
		}
	}
	const shape = " | $METER throttle pcap - -q -r 50000/s --queue 1000 -o /dev/null"
	return errors.Join(
		b.memory("peak memory", target{}, "cat in.pcapng"+shape),
		b.memory("peak memory at ten times the size", target{}, "for i in {1..10}; do cat in.pcapng; done"+shape),
		b.memory("peak memory with a full queue", atMost(160), "$METER throttle pcap in.pcap -q -r 1000/s --max-delay 1h -o /dev/null"),
		b.memory("compare, peak memory with full queues", atMost(160), "$METER throttle compare in.pcap -r 1000/s --max-delay 1h"))
}

// writeCapture writes Ethernet frames with small payloads from many clients,
// which arrive at random at captureRate.
func (b *bench) writeCapture(name string, format capture.Format, packets int) error {
	file, err := os.Create(filepath.Join(b.dir, name))
	if err != nil {
		return err
	}
	w, s, buffer := capture.NewWriter(file, format), newSource(), gopacket.NewSerializeBuffer()
	frame := capture.Frame{Time: s.now, Interface: &capture.Interface{Link: capture.LinkEthernet}}
	link := &layers.Ethernet{SrcMAC: make([]byte, 6), DstMAC: make([]byte, 6), EthernetType: layers.EthernetTypeIPv4}
	ip := &layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolUDP, DstIP: net.IPv4(192, 0, 2, 1)}
	payload := make(gopacket.Payload, 250)
	for i := 0; i < packets && err == nil; i++ {
		client := s.clients.Uint64() % 1000
		ip.SrcIP = net.IPv4(198, 18, byte(client>>8), byte(client))
		ports := &layers.UDP{SrcPort: layers.UDPPort(30000 + client), DstPort: 9000}
		err = gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, link, ip, ports, payload[:30+s.IntN(220)])
		frame.Time = frame.Time.Add(time.Duration(s.ExpFloat64() * float64(time.Second/captureRate)))
		frame.Data, frame.Length = buffer.Bytes(), len(buffer.Bytes())
		err = errors.Join(err, w.Write(&frame))
	}
	return errors.Join(err, w.Close(), file.Sync(), file.Close())
}

func replayCaptures(b *bench) error {
	const packets, loops = captureRate, 5
	if err := b.writeCapture("replay.pcap", capture.Pcap, packets); err != nil {
		return err
	}
	for _, c := range []struct{ work, flags string }{
		{"100,000/s as the limit, error of the rate", "-r 100000/s --speed max"},
		{"100,000/s as the limit on 150,000/s, error of the rate", "-r 100000/s --speed 1.5 --queue 5000"},
		{"100,000/s as recorded, error of the rate", "-r unlimited"},
	} {
		if !b.wants(c.work) {
			continue
		}
		rate, err := b.receivedRate(func(to netip.AddrPort) string {
			return fmt.Sprintf("throttle pcap replay.pcap -q %s --loop %d --to %s", c.flags, loops, to)
		})
		if err != nil {
			return err
		}
		b.add(row{work: c.work, unit: lessIsBetter("%"), ours: 100 * math.Abs(rate/captureRate-1), target: atMost(0.5)})
	}
	return nil
}

// receivedRate counts the datagrams that a script gets through to a plain socket,
// over the time from the first to the last.
func (b *bench) receivedRate(script func(to netip.AddrPort) string) (perSecond float64, err error) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if err := conn.SetReadBuffer(16 << 20); err != nil {
		return 0, err
	}
	ended := make(chan error, 1)
	go func() {
		_, err := b.run(script(conn.LocalAddr().(*net.UDPAddr).AddrPort()))
		ended <- errors.Join(err, conn.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
	}()
	var first, last time.Time
	count, buffer := 0, make([]byte, 2048)
	for ; ; count++ {
		if _, err := conn.Read(buffer); err != nil {
			return float64(count-1) / last.Sub(first).Seconds(), <-ended
		}
		if last = time.Now(); count == 0 {
			first = last
		}
	}
}
