package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"
)

func init() {
	register("pacing", "how evenly lines leave", pacing)
	register("accuracy", "how far the rate is off, over 10 s", accuracy)
}

func (b *bench) sampleLog() ([]byte, error) {
	name, err := b.input(accessLog, 1)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(b.dir, name))
}

func pacing(b *bench) error {
	log, err := b.sampleLog()
	if err != nil {
		return err
	}
	const pause, after = 4 * time.Second, 2500 * time.Millisecond
	lines := lessIsBetter("lines")
	mostInASecond := func(a []arrival) float64 { return mostLines(a, time.Second) }

	for _, c := range []struct {
		row
		rate    int
		scene   scene
		measure func([]arrival) float64
	}{
		{row{work: "100 lines/s, 99th-percentile gap error", unit: lessIsBetter("ms"), target: atMost(1)},
			100, scene{input: log, length: 5 * time.Second},
			func(a []arrival) float64 { return percentile(gapErrors(a, 10*time.Millisecond), 99).Seconds() * 1000 }},
		{row{work: "100,000 lines/s, most in any 10 ms", unit: lines, target: atMost(3000)},
			100_000, scene{input: log, length: 3 * time.Second},
			func(a []arrival) float64 { return mostLines(a, 10*time.Millisecond) }},
		{row{work: "100/s after 4 s of silence, most in a second", unit: lines, target: atMost(103)},
			100, scene{input: log, silence: pause, length: after}, mostInASecond},
		{row{work: "100/s after 4 s under SIGSTOP, most in a second", unit: lines, target: atMost(103)},
			100, scene{input: log, stop: pause, length: after}, mostInASecond},
	} {
		if !b.wants(c.work) {
			continue
		}
		arrivals, err := b.watch(fmt.Sprintf("throttle -r %d/s", c.rate), c.scene)
		if err != nil {
			return err
		}
		c.ours = c.measure(arrivals)
		if b.has("pv") {
			if arrivals, err = b.watch(fmt.Sprintf("pv -q -l -L %d", c.rate), c.scene); err != nil {
				return err
			}
			c.peer, c.theirs = "pv", c.measure(arrivals)
		}
		b.add(c.row)
	}
	return costOfPacing(b)
}

func costOfPacing(b *bench) error {
	cpu := row{work: "100,000 lines/s, CPU", unit: lessIsBetter("% of a core"), target: atMost(6)}
	memory := row{work: "100,000 lines/s, peak memory", unit: lessIsBetter("MB"), target: atMost(24)}
	if !b.wants(cpu.work) && !b.wants(memory.work) || !b.has("time") {
		return nil
	}
	log, err := b.input(accessLog, 100)
	if err != nil {
		return err
	}
	measure := func(filter string) (percent, peakMB float64, err error) {
		used, err := b.meter(fmt.Sprintf("cat %s | $METER %s | cat", log, filter))
		return 100 * used.cpu.Seconds() / used.wall.Seconds(), used.peakMB, err
	}
	if cpu.ours, memory.ours, err = measure("throttle -r 100000/s"); err != nil {
		return err
	}
	if b.has("pv") {
		cpu.peer, memory.peer = "pv", "pv"
		if cpu.theirs, memory.theirs, err = measure("pv -q -l -L 100000"); err != nil {
			return err
		}
	}
	b.add(cpu)
	b.add(memory)
	used, err := b.meter("seq 300000 | $METER throttle -r 100000/s | cat")
	if err == nil {
		b.add(row{work: "`seq` at 100,000 lines/s, CPU", unit: cpu.unit, target: cpu.target, ours: 100 * used.cpu.Seconds() / used.wall.Seconds()})
	}
	return err
}

func accuracy(b *bench) error {
	log, err := b.sampleLog()
	if err != nil {
		return err
	}
	inLines, inBytes := func(a arrival) int { return a.lines }, func(a arrival) int { return a.bytes }
	for _, c := range []struct {
		limit     string
		perSecond float64
		amount    func(arrival) int
	}{
		{"200B/s", 200, inBytes},
		{"40/min", 40.0 / 60, inLines},
		{"16Mbit/s", 16e6 / 8, inBytes},
		{"200MiB/s", 200 << 20, inBytes},
	} {
		work := "`" + c.limit + "`"
		if !b.wants(work) {
			continue
		}
		arrivals, err := b.watch("throttle -r "+c.limit, scene{input: log, length: 10 * time.Second})
		if err != nil {
			return err
		}
		// By the time of the last arrival, all before it have had their share of time.
		last, total := len(arrivals)-1, 0
		for _, a := range arrivals[:last] {
			total += c.amount(a)
		}
		rate := float64(total) / (arrivals[last].at - arrivals[0].at).Seconds()
		b.add(row{work: work, unit: lessIsBetter("%"), ours: 100 * math.Abs(rate/c.perSecond-1), target: atMost(0.5)})
	}
	return nil
}
