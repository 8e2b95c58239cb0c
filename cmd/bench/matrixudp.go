package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
)

// datagramTrials count megabytes of payload. A datagram holds at most 65,507 bytes.
func datagramTrials(b *bench) (trials []trial) {
	for _, in := range []struct {
		name               string
		size               int
		relayed, inCapture float64 // datagrams, at the usual size
	}{
		{"1-byte datagrams", 1, 2000, 50_000},
		{"200-byte datagrams", 200, 2000, 50_000},
		{"60 kB datagrams", 60_000, 200, 200},
	} {
		payload := make([]byte, in.size)
		relay := func(start relayStarter, mode relayMode) func(shaper.Algorithm, float64) (time.Duration, error) {
			return func(algorithm shaper.Algorithm, mb float64) (time.Duration, error) {
				return timeRelay(start, mode, algorithm, payload, int(math.Round(mb*1e6))/in.size)
			}
		}
		filter := func(run func(shaper.Algorithm, string) (time.Duration, error)) func(shaper.Algorithm, float64) (time.Duration, error) {
			return func(algorithm shaper.Algorithm, mb float64) (time.Duration, error) {
				name, err := b.steadyCapture(payload, int(math.Round(mb*1e6))/in.size)
				if err != nil {
					return 0, err
				}
				return run(algorithm, name)
			}
		}
		mb := float64(in.size) / 1e6
		for _, mode := range relayModes {
			trials = append(trials, trial{mode.name, in.name, in.relayed * mb, false, relay(b.relayCommand, mode), relay(b.relayLibrary, mode)})
		}
		trials = append(trials,
			trial{"capture", in.name, in.inCapture * mb, true, filter(b.filterCommand), filter(b.filterLibrary)})
	}
	return trials
}

func rulesOf(limit string, algorithm shaper.Algorithm) udp.Rules {
	return udp.Rules{Config: shaper.Config{Limits: []shaper.Limit{must(shaper.ParseLimit(limit))}, Algorithm: algorithm}}
}

// A relayMode is a way to use the relay.
type relayMode struct {
	name     string
	link     udp.Link
	toStdout bool
}

// The link's delay is short, as only a few datagrams are in flight.
var relayModes = []relayMode{
	{name: "relay"},
	{name: "relay, link", link: udp.Link{Latency: 100 * time.Microsecond, Jitter: 50 * time.Microsecond}},
	{name: "relay to stdout", toStdout: true},
}

// A relayEnd is where a relay delivers: an address, or else a pipe.
type relayEnd struct {
	addr netip.AddrPort
	pipe *os.File
}

type relayStarter func(mode relayMode, algorithm shaper.Algorithm, to relayEnd) (listening string, stop func(), err error)

func (b *bench) relayCommand(mode relayMode, algorithm shaper.Algorithm, to relayEnd) (string, func(), error) {
	cmd := b.command(b.throttle, "udp", "--listen", "127.0.0.1:0", "-q", "-r", neverReached, "-a", algorithm.String(),
		"--latency", mode.link.Latency.String(), "--jitter", mode.link.Jitter.String(), "--to", to.addr.String())
	if mode.toStdout {
		cmd.Args[len(cmd.Args)-1] = "-"
		cmd.Stdout = to.pipe
	}
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", nil, err
	}
	first, _ := bufio.NewReader(stderr).ReadString('\n') // anything but the address fails to dial
	return strings.TrimSpace(strings.TrimPrefix(first, "listening on")), func() { _, _ = cmd.Process.Kill(), cmd.Wait() }, nil
}

func (b *bench) relayLibrary(mode relayMode, algorithm shaper.Algorithm, to relayEnd) (string, func(), error) {
	config := udp.Config{Listen: udp.Addr{Host: "127.0.0.1"}, Requests: rulesOf(neverReached, algorithm)}
	config.Requests.Link = mode.link
	if mode.toStdout {
		config.Output = linerate.NewLineWriter(to.pipe)
	} else {
		config.To = must(udp.ParseAddr(to.addr.String()))
	}
	relay, err := udp.Listen(b.ctx, config)
	if err != nil {
		return "", nil, err
	}
	go func() { _ = relay.Serve(b.ctx) }() // a failure shows as lost datagrams
	return relay.Addr().String(), func() { relay.Close() }, nil
}

// openRelayEnd also returns a function that reads one datagram of the given size from it.
func openRelayEnd(mode relayMode, size int) (end relayEnd, read func() error, closeEnd func(), err error) {
	deadline := time.Now().Add(10 * time.Second)
	if mode.toStdout {
		reader, writer, err := os.Pipe()
		if err != nil {
			return end, nil, nil, err
		}
		lines := bufio.NewReaderSize(reader, 64<<10)
		read = func() error {
			_, err := lines.Discard(size + len("\n"))
			return err
		}
		return relayEnd{pipe: writer}, read, func() { _, _ = reader.Close(), writer.Close() }, reader.SetReadDeadline(deadline)
	}
	sink, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return end, nil, nil, err
	}
	buffer := make([]byte, size)
	read = func() error {
		_, err := sink.Read(buffer)
		return err
	}
	end.addr = netip.MustParseAddrPort(sink.LocalAddr().String())
	return end, read, func() { sink.Close() }, sink.SetReadDeadline(deadline)
}

// timeRelay keeps only a few datagrams in flight, so that no buffer overflows.
func timeRelay(startRelay relayStarter, mode relayMode, algorithm shaper.Algorithm, payload []byte, count int) (time.Duration, error) {
	end, read, closeEnd, err := openRelayEnd(mode, len(payload))
	if err != nil {
		return 0, err
	}
	defer closeEnd()
	listening, stop, err := startRelay(mode, algorithm, end)
	if err != nil {
		return 0, err
	}
	defer stop()
	client, err := net.Dial("udp", listening)
	if err != nil {
		return 0, err
	}
	defer client.Close()

	inFlight, start := min(64, 128_000/len(payload)), time.Now()
	for i := 0; i < count+inFlight && err == nil; i++ {
		if i >= inFlight {
			err = read()
		}
		if i < count && err == nil {
			_, err = client.Write(payload)
		}
	}
	return time.Since(start), err
}

// halfOfCapture is half the rate of a steadyCapture.
const halfOfCapture = "500/s"

// steadyCapture returns the name of a capture of a thousand datagrams a second,
// which it writes on first use.
func (b *bench) steadyCapture(payload []byte, count int) (string, error) {
	return b.writeOnce(fmt.Sprintf("steady-%dx%d.pcap", count, len(payload)), func(file io.Writer) error {
		packet := gopacket.NewSerializeBuffer()
		err := gopacket.SerializeLayers(packet, gopacket.SerializeOptions{FixLengths: true},
			&layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolUDP, SrcIP: net.IPv4(192, 0, 2, 1), DstIP: net.IPv4(192, 0, 2, 2)},
			&layers.UDP{SrcPort: 30000, DstPort: 9000}, gopacket.Payload(payload))
		w := capture.NewWriter(file, capture.Pcap)
		frame := capture.Frame{Time: newSource().now, Data: packet.Bytes(), Length: len(packet.Bytes()), Interface: &capture.Interface{Link: capture.LinkRaw}}
		for i := 0; i < count && err == nil; i++ {
			frame.Time = frame.Time.Add(time.Millisecond)
			err = w.Write(&frame)
		}
		return errors.Join(err, w.Close())
	})
}

func (b *bench) filterCommand(algorithm shaper.Algorithm, name string) (time.Duration, error) {
	return b.timeThrottle(fmt.Sprintf("pcap %s -q -r %s -a %s -o %s", name, halfOfCapture, algorithm, os.DevNull))
}

func (b *bench) filterLibrary(algorithm shaper.Algorithm, name string) (time.Duration, error) {
	file, err := os.Open(filepath.Join(b.dir, name))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	start := time.Now()
	r, err := capture.NewReader(file)
	if err != nil {
		return 0, err
	}
	filter, err := capture.NewFilter(rulesOf(halfOfCapture, algorithm), nil)
	if err == nil {
		_, err = filter.Run(b.ctx, r, capture.NewWriter(io.Discard, capture.Pcap), nil)
	}
	return time.Since(start), err
}
