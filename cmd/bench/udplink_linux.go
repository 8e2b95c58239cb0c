package main

import (
	"encoding/binary"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	register("udp-link", "how far each datagram's delay is from `--latency 50ms`", udpSuite(udpLink))
}

const linkLatency = 50 * time.Millisecond

func udpLink(b *bench, cores cores) error {
	for _, c := range []struct{ perSecond, microseconds float64 }{{1000, 250}, {100_000, 1500}} {
		r := row{work: figure(c.perSecond) + "/s, 99th percentile", unit: udpMicroseconds, target: atMost(c.microseconds)}
		if !b.wants(r.work) {
			continue
		}
		relays := []udpRelay{throttleRelay("--latency", linkLatency.String())}
		measure := func(rig relayRig) (float64, error) { return rig.delayError(int(c.perSecond)) }
		if err := b.raceRelays(r, relays, func(relay udpRelay) (float64, error) { return b.measureRelay(relay, cores.relay, measure) }); err != nil {
			return err
		}
	}
	return nil
}

// delayError sends for two seconds, each datagram carrying the time at which it was sent.
func (rig relayRig) delayError(perSecond int) (float64, error) {
	total, gap := 2*perSecond, time.Second/time.Duration(perSecond)
	errs := make([]float64, 0, total)
	payload := make([]byte, 200)
	err := rig.sink.askForTimes()
	// This loop spins, on a core of its own, as sleeping would blur the times.
	for sent, start := 0, time.Now(); err == nil && len(errs) < total && time.Since(start) < 3*time.Second; {
		if sent < total && time.Since(start) >= time.Duration(sent)*gap {
			binary.NativeEndian.PutUint64(payload, uint64(time.Now().UnixNano()))
			_, err = unix.Write(rig.client, payload)
			sent++
		}
		if arrived, ok := rig.sink.readTimed(); ok {
			delay := arrived - time.Duration(binary.NativeEndian.Uint64(rig.sink.buffer[:]))
			errs = append(errs, float64((delay-linkLatency).Abs())/float64(time.Microsecond))
		}
	}
	for len(errs) < total {
		errs = append(errs, math.Inf(1)) // one that never came is later than any other
	}
	return percentile(errs, 99), err
}
