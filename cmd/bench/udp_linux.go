package main

import (
	"fmt"
)

func init() {
	register("udp", "datagrams that the relay delivers to a plain socket, per second of its CPU time", udpSuite(udpThroughput))
	register("udp-timing", "the relay's delay, and the evenness of its output", udpSuite(udpTiming))
}

// unreached is a real limit, so every datagram is judged, that no load comes near.
var unreached = []string{"--rate", "1000000000/s"}

func udpSuite(run func(*bench, cores) error) func(*bench) error {
	return func(b *bench) error {
		if !b.has("taskset") {
			return nil
		}
		cores, release, err := pinLoad()
		if err != nil {
			return err
		}
		defer release()
		return run(b, cores)
	}
}

func udpThroughput(b *bench, cores cores) error {
	singly := udpLoad{clients: 1, train: 1, size: fixedSize}
	for _, c := range []struct {
		work   string
		load   udpLoad
		flags  []string
		target target
	}{
		{"1,200-byte trains from a GSO sender", udpLoad{clients: 1, train: 50, size: fixedSize}, nil, timesPeer(4)},
		{"1,200-byte datagrams sent singly", singly, nil, timesPeer(1.3)},
		{"mixed sizes, 64 to 1,400 bytes", udpLoad{clients: 1, train: 1, size: mixedSize}, nil, timesPeer(1)},
		{"500 clients", udpLoad{clients: 500, train: 1, size: fixedSize}, nil, timesPeer(1)},
		{"500 clients, mixed sizes", udpLoad{clients: 500, train: 1, size: mixedSize}, nil, timesPeer(1)},
		{"500 clients, `--key flow --queue 100`", udpLoad{clients: 500, train: 1, size: fixedSize}, []string{"--key", "flow", "--queue", "100"}, target{}},
		{"sent singly, `--no-offload`", singly, []string{"--no-offload"}, target{}},
	} {
		if !b.wants(c.work) {
			continue
		}
		relays := []udpRelay{throttleRelay(append(c.flags, unreached...)...)}
		if b.hasNginx() {
			relays = append(relays, nginxRelay)
		} else {
			c.target = target{}
		}
		if c.load.clients == 1 && c.flags == nil && b.has("socat") { // it cannot tell clients apart
			relays = append(relays, socatRelay)
		}
		r := row{work: c.work, unit: moreIsBetter("/CPU s"), target: c.target}
		if err := b.raceRelays(r, relays, func(relay udpRelay) (float64, error) { return b.efficiency(relay, cores, c.load) }); err != nil {
			return err
		}
	}
	return udpToPipe(b, cores)
}

// raceRelays measures the relays in turn, and adds a row for ours, the first,
// against each of the others. The target is set against the first of those.
func (b *bench) raceRelays(r row, relays []udpRelay, measure func(udpRelay) (float64, error)) error {
	samples := make([][]float64, len(relays))
	for range max(b.rounds, 1) {
		for i, relay := range relays {
			sample, err := measure(relay)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", r.work, relay.program, err)
			}
			samples[i] = append(samples[i], sample)
		}
	}
	r.ours = percentile(samples[0], 50)
	if len(relays) == 1 {
		b.add(r)
	}
	for i, relay := range relays[1:] {
		against := r
		against.peer, against.theirs = relay.program, percentile(samples[i+1], 50)
		if i > 0 {
			against.target = target{}
		}
		b.add(against)
	}
	return nil
}

// efficiency returns the datagrams that a relay delivers per second of its CPU time.
func (b *bench) efficiency(relay udpRelay, cores cores, load udpLoad) (float64, error) {
	return b.measureRelay(relay, cores.relay, func(rig relayRig) (float64, error) {
		return rig.perCPUSecond(func() (int, error) { return load.offer(rig.port, rig.sink) })
	})
}
