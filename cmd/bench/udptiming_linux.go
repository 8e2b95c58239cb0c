package main

import (
	"encoding/binary"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	suites["udp-timing"] = udpSuite("how exactly the relay spaces and delays datagrams", udpTiming)
}

var microseconds = lessIsBetter("µs")

const linkLatency = 50 * time.Millisecond

func udpTiming(b udpBench) {
	b.compare(row{work: "1000/s from a queue, 99th-percentile gap error", unit: microseconds, target: atMost(250)},
		b.toSink(throttleRelay("--rate 1000/s --queue 2000"), queueGapError))
	for _, c := range []struct{ perSecond, microseconds float64 }{{1000, 250}, {100_000, 1500}} {
		b.compare(row{work: "`--latency 50ms` at " + figure(c.perSecond) + "/s, 99th-percentile error", unit: microseconds, target: atMost(c.microseconds)},
			b.toSink(throttleRelay("--latency "+linkLatency.String()), func(s udpServer, sink *udpSink) float64 {
				return delayError(s, sink, int(c.perSecond))
			}))
	}
}

// queueGapError fills the queue of a relay that lets out one datagram a millisecond.
func queueGapError(s udpServer, sink *udpSink) float64 {
	const datagrams = 2000
	client := dialLoopback(s.port)
	defer unix.Close(client)
	sink.askForTimes()
	for range datagrams {
		must(unix.Write(client, make([]byte, 200)))
	}
	var arrivals []arrival
	for awaitInput(sink, 200*time.Millisecond) {
		if at, ok := sink.readTimed(); ok {
			arrivals = append(arrivals, arrival{at: at, lines: 1})
		}
	}
	if len(arrivals) < datagrams/2 {
		failf("%d of %d datagrams arrived", len(arrivals), datagrams)
	}
	return gapError(arrivals, time.Millisecond).Seconds() * 1e6
}

// delayError sends for two seconds, each datagram carrying the time at which it was sent.
func delayError(s udpServer, sink *udpSink, perSecond int) float64 {
	client := dialLoopback(s.port)
	defer unix.Close(client)
	sink.askForTimes()
	total, gap := 2*perSecond, time.Second/time.Duration(perSecond)
	errs := make([]float64, 0, total)
	payload := make([]byte, 200)
	// This loop spins, on a core of its own, as sleeping would blur the times.
	for sent, began := 0, time.Now(); len(errs) < total && time.Since(began) < 3*time.Second; {
		if sent < total && time.Since(began) >= time.Duration(sent)*gap {
			binary.NativeEndian.PutUint64(payload, uint64(time.Now().UnixNano()))
			must(unix.Write(client, payload))
			sent++
		}
		if arrived, ok := sink.readTimed(); ok {
			delay := arrived - time.Duration(binary.NativeEndian.Uint64(sink.buffer[:]))
			errs = append(errs, (delay-linkLatency).Abs().Seconds()*1e6)
		}
	}
	for len(errs) < total {
		errs = append(errs, math.Inf(1)) // one that never came is later than any other
	}
	return percentile(errs, 99)
}
