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

func (b *bench) pacingLines(r row, rate int, measure func(filter string) float64) trial {
	return b.besidePV(r, fmt.Sprintf("-r %d/s", rate), fmt.Sprintf("-l -L %d", rate), measure)
}

func evenness(b *bench) {
	log := b.read(b.input(accessLog, 1))
	gaps := row{work: "100 lines/s, 99th-percentile gap error", unit: milliseconds, target: atMost(0.15)}
	clumps := row{work: "100,000 lines/s, most in any 10 ms", unit: fewLines, target: atMost(3000)}
	for _, t := range []trial{
		b.pacingLines(gaps, 100, func(filter string) float64 {
			return gapError(b.watch(filter, scene{input: log, length: 5 * time.Second}), 10*time.Millisecond).Seconds() * 1000
		}),
		b.pacingLines(clumps, 100_000, func(filter string) float64 {
			return mostLines(b.watch(filter, scene{input: log, length: 3 * time.Second}), 10*time.Millisecond)
		}),
	} {
		if !b.wants(t.work) {
			continue
		}
		t.row.ours = t.ours() // one at a time, as a neighbour would blur these
		if t.theirs != nil {
			t.row.theirs = t.theirs()
		}
		b.add(t.row)
	}
}

func afterPauses(b *bench) {
	const pause = 4 * time.Second
	after := func(what string, s scene) trial {
		s.input, s.length = b.read(b.input(accessLog, 1)), 2500*time.Millisecond
		r := row{work: "100/s after 4 s " + what + ", most in a second", unit: fewLines, target: atMost(103)}
		return b.pacingLines(r, 100, func(filter string) float64 { return mostLines(b.watch(filter, s), time.Second) })
	}
	b.atOnce(after("of silence", scene{silence: pause}), after("under SIGSTOP", scene{stop: pause}))
}

// stallingReaders print the time at which they act on each line, and stall at
// the one whose number is $STALL.
var stallingReaders = []peer{
	{"bash", `while read -r line; do echo $EPOCHREALTIME; [[ $line != $STALL:* ]] || sleep 3; done`},
	{"xargs", `xargs -d '\n' -n1 bash -c 'echo $EPOCHREALTIME; [[ $0 != $STALL:* ]] || sleep 3'`},
	{"python3", `python3 -c 'import os, sys, time
for line in sys.stdin:
    print(time.time())
    if line.startswith(os.environ["STALL"] + ":"): time.sleep(3)'`},
}

func stalledReaders(b *bench) {
	log := b.input(accessLog, 10)
	for _, reader := range stallingReaders {
		if !b.has(reader.program) {
			continue
		}
		var trials []trial
		for _, rate := range []int{5, 100, 2000} {
			work := fmt.Sprintf("%d/s to %s, which stalls for 3 s, most in a second", rate, reader.program)
			trials = append(trials, b.pacingLines(row{work: work, unit: fewLines, target: atMost(1.05*float64(rate) + 2)}, rate, func(filter string) float64 {
				script := fmt.Sprintf("set +o pipefail; export STALL=%d; grep -n '' %s | timeout 5.5 %s | %s", rate/2+1, log, filter, reader.script)
				return mostLines(b.printedTimes(script), time.Second)
			}))
		}
		b.atOnce(trials...)
	}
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
	var trials []trial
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
		r := row{work: "`" + c.limit + "`, error of the rate over 10 s", unit: lessIsBetter("%"), target: atMost(0.5)}
		trials = append(trials, trial{row: r, ours: func() float64 {
			arrivals := b.watch("throttle -r "+c.limit, scene{input: log, length: 10 * time.Second})
			// By the time of the last arrival, all before it have had their share of time.
			last, total := len(arrivals)-1, 0
			for _, a := range arrivals[:last] {
				total += c.amount(a)
			}
			rate := float64(total) / (arrivals[last].at - arrivals[0].at).Seconds()
			return 100 * math.Abs(rate/c.perSecond-1)
		}})
	}
	b.atOnce(trials...)
}
