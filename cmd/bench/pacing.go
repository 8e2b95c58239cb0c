package main

import (
	"fmt"
	"math"
	"strings"
	"time"
)

func init() {
	suites["pacing"] = suite{about: "how evenly lines leave, and how exact the rate is", run: func(b *bench) {
		evenness(b)
		afterPauses(b)
		stalledReaders(b)
		accuracy(b)
	}}
}

var fewLines = lessIsBetter("lines")

// besidePV returns the runs that fill in r. Measure is handed a filter that paces lines.
func (b *bench) besidePV(r *row, rate int, measure func(filter string) float64) (runs []func()) {
	if !b.wants(r.work) {
		return nil
	}
	runs = append(runs, func() { r.ours = measure(fmt.Sprintf("throttle -r %d/s", rate)) })
	if b.has("pv") {
		r.peer = "pv"
		runs = append(runs, func() { r.theirs = measure(fmt.Sprintf("pv -q -l -L %d", rate)) })
	}
	return runs
}

func (b *bench) addWanted(rows ...*row) {
	for _, r := range rows {
		if b.wants(r.work) {
			b.add(*r)
		}
	}
}

func evenness(b *bench) {
	log := b.read(b.input(accessLog, 1))
	gaps := &row{work: "100 lines/s, 99th-percentile gap error", unit: milliseconds, target: atMost(0.15)}
	clumps := &row{work: "100,000 lines/s, most in any 10 ms", unit: fewLines, target: atMost(3000)}
	runs := b.besidePV(gaps, 100, func(filter string) float64 {
		return gapError(b.watch(filter, scene{input: log, length: 5 * time.Second}), 10*time.Millisecond).Seconds() * 1000
	})
	runs = append(runs, b.besidePV(clumps, 100_000, func(filter string) float64 {
		return mostLines(b.watch(filter, scene{input: log, length: 3 * time.Second}), 10*time.Millisecond)
	})...)
	for _, run := range runs { // one at a time, as a neighbour would blur these
		run()
	}
	b.addWanted(gaps, clumps)
}

func afterPauses(b *bench) {
	const pause, after = 4 * time.Second, 2500 * time.Millisecond
	log := b.read(b.input(accessLog, 1))
	mostInASecond := func(s scene) func(string) float64 {
		return func(filter string) float64 { return mostLines(b.watch(filter, s), time.Second) }
	}
	silent := &row{work: "100/s after 4 s of silence, most in a second", unit: fewLines, target: atMost(103)}
	stopped := &row{work: "100/s after 4 s under SIGSTOP, most in a second", unit: fewLines, target: atMost(103)}
	together(append(
		b.besidePV(silent, 100, mostInASecond(scene{input: log, silence: pause, length: after})),
		b.besidePV(stopped, 100, mostInASecond(scene{input: log, stop: pause, length: after}))...)...)
	b.addWanted(silent, stopped)
}

// stalledReaders has a shell loop print the time at which it acts on each line, and stall half a second in.
func stalledReaders(b *bench) {
	const script = `grep -n '' %s | timeout 5.5 %s |
		while read -r line; do echo $EPOCHREALTIME; [[ $line != %d:* ]] || sleep 3; done; true`
	log := b.input(accessLog, 10)
	var rows []*row
	var runs []func()
	for _, rate := range []int{5, 100, 2000} {
		r := &row{work: figure(float64(rate)) + "/s to a reader that stalls for 3 s, most in a second", unit: fewLines, target: atMost(1.05*float64(rate) + 2)}
		rows = append(rows, r)
		runs = append(runs, b.besidePV(r, rate, func(filter string) float64 {
			return mostLines(b.printedTimes(fmt.Sprintf(script, log, filter, rate/2+1)), time.Second)
		})...)
	}
	together(runs...)
	b.addWanted(rows...)
}

// printedTimes runs a script that prints a time in seconds for each line that it gets.
func (b *bench) printedTimes(script string) (arrivals []arrival) {
	for _, seconds := range numbers(strings.Fields(output(b.bash(script)))) {
		arrivals = append(arrivals, arrival{at: time.Duration(seconds * 1e9), lines: 1})
	}
	if len(arrivals) == 0 {
		failf("%s: no line arrived", script)
	}
	return arrivals
}

func accuracy(b *bench) {
	log := b.read(b.input(accessLog, 1))
	inLines, inBytes := func(a arrival) int { return a.lines }, func(a arrival) int { return a.bytes }
	var rows []*row
	var runs []func()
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
		r := &row{work: "`" + c.limit + "`, error of the rate over 10 s", unit: lessIsBetter("%"), target: atMost(0.5)}
		if !b.wants(r.work) {
			continue
		}
		rows = append(rows, r)
		runs = append(runs, func() {
			arrivals := b.watch("throttle -r "+c.limit, scene{input: log, length: 10 * time.Second})
			// By the time of the last arrival, all before it have had their share of time.
			last, total := len(arrivals)-1, 0
			for _, a := range arrivals[:last] {
				total += c.amount(a)
			}
			rate := float64(total) / (arrivals[last].at - arrivals[0].at).Seconds()
			r.ours = 100 * math.Abs(rate/c.perSecond-1)
		})
	}
	together(runs...)
	b.addWanted(rows...)
}
