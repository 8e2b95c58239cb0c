package main

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var udpMicroseconds = lessIsBetter("µs")

func udpTiming(b *bench, cores cores) error {
	if r := (row{work: "median round trip at 1000/s (sockperf)", unit: udpMicroseconds, target: timesPeer(1)}); b.wants(r.work) && b.has("sockperf") {
		relays := []udpRelay{throttleRelay(unreached...)}
		if b.hasNginx() {
			relays = append(relays, nginxRelay)
		}
		if err := b.raceRelays(r, relays, func(relay udpRelay) (float64, error) { return b.roundTrip(relay, cores) }); err != nil {
			return err
		}
	}
	if r := (row{work: "1000/s from a queue, 99th-percentile gap error", unit: udpMicroseconds, target: atMost(250)}); b.wants(r.work) {
		relays := []udpRelay{throttleRelay("--rate", "1000/s", "--queue", "2000")}
		if err := b.raceRelays(r, relays, func(relay udpRelay) (float64, error) { return b.measureRelay(relay, cores.relay, relayRig.gapError) }); err != nil {
			return err
		}
	}
	if r := (row{work: "`iperf -u -b 100M` through 20Mbit/s, error of the rate", unit: lessIsBetter("%"), target: atMost(1)}); b.wants(r.work) && b.has("iperf") {
		mbits, err := b.iperf(throttleRelay("--rate", "20Mbit/s", "--queue", "100"), cores)
		if err != nil {
			return err
		}
		r.ours = math.Abs(mbits/20-1) * 100
		b.add(r)
	}
	return nil
}

var (
	sockperfMedian = regexp.MustCompile(`percentile 50\.000 = +([\d.]+)`)
	iperfReceived  = regexp.MustCompile(`(?s)Server Report.*? ([\d.]+) Kbits/sec`)
)

// roundTrip returns the median, in microseconds.
func (b *bench) roundTrip(relay udpRelay, cores cores) (float64, error) {
	return b.runThrough(relay, cores, "sockperf", "server -i 127.0.0.1", "ping-pong -i 127.0.0.1 -t 2 --mps 1000 --full-rtt", sockperfMedian)
}

// iperf returns the Mbit/s of payload that reach the server.
func (b *bench) iperf(relay udpRelay, cores cores) (float64, error) {
	kbits, err := b.runThrough(relay, cores, "iperf", "-s -u -B 127.0.0.1", "-c 127.0.0.1 -u -b 100M -t 5 -f k", iperfReceived)
	return kbits / 1000, err
}

// runThrough runs a program as a server and as a client, with a relay between
// them, and returns a figure from the client's report.
func (b *bench) runThrough(relay udpRelay, cores cores, program, asServer, asClient string, figure *regexp.Regexp) (float64, error) {
	onPort := func(args string, port int) []string { return append(strings.Fields(args), "-p", strconv.Itoa(port)) }
	far, err := b.startUDP(cores.load, program, nil, func(port int) ([]string, error) { return onPort(asServer, port), nil })
	if err != nil {
		return 0, err
	}
	defer far.stop()
	near, err := b.startRelay(relay, cores.relay, far.port)
	if err != nil {
		return 0, err
	}
	defer near.stop()
	report, err := b.onCore(cores.load, program, onPort(asClient, near.port)).CombinedOutput()
	found := figure.FindSubmatch(report)
	if err != nil || found == nil {
		return 0, errors.Join(err, fmt.Errorf("%s gave no figure:\n%s", program, report))
	}
	return strconv.ParseFloat(string(found[1]), 64)
}

// gapError fills the queue of a relay that lets out one datagram a millisecond.
func (rig relayRig) gapError() (float64, error) {
	const datagrams = 2000
	times, err := rig.sink.arrivals(func() (err error) {
		for i := 0; i < datagrams && err == nil; i++ {
			_, err = unix.Write(rig.client, make([]byte, 200))
		}
		return err
	})
	if err != nil || len(times) < datagrams/2 {
		return 0, errors.Join(err, fmt.Errorf("%d of %d datagrams arrived", len(times), datagrams))
	}
	var errs []float64
	for i := 1; i < len(times); i++ {
		errs = append(errs, float64((times[i]-times[i-1]-time.Millisecond).Abs())/float64(time.Microsecond))
	}
	return percentile(errs, 99), nil
}
