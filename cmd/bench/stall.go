package main

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

func init() { register("stall", "the busiest second of a reader that stalls for 3 s", stall) }

// stallingReaders print the time at which they act on each line, and stall at
// the one whose number is $STALL.
var stallingReaders = []struct{ name, program, script string }{
	{"`while read`", "bash", `while read -r line; do echo $EPOCHREALTIME; [[ $line != $STALL:* ]] || sleep 3; done`},
	{"`xargs -n1`", "xargs", `xargs -d '\n' -n1 bash -c 'echo $EPOCHREALTIME; [[ $0 != $STALL:* ]] || sleep 3'`},
	{"a Python loop", "python3", `python3 -c 'import os, sys, time
for line in sys.stdin:
    print(time.time())
    if line.startswith(os.environ["STALL"] + ":"): time.sleep(3)'`},
}

func stall(b *bench) error {
	log, err := b.input(accessLog, 10)
	if err != nil {
		return err
	}
	withPV := b.has("pv")
	for _, rate := range []int{5, 100, 2000} {
		// The runs mostly sleep, so those of one rate share their six seconds.
		var runs sync.WaitGroup
		rows, errs := make([]row, len(stallingReaders)), make([]error, 2*len(stallingReaders))
		for i, reader := range stallingReaders {
			work := fmt.Sprintf("%s at %s/s", reader.name, figure(float64(rate)))
			if !b.wants(work) || !b.has(reader.program) {
				continue
			}
			r := &rows[i]
			*r = row{work: work, unit: lessIsBetter("lines"), target: atMost(1.05*float64(rate) + 2)}
			script := fmt.Sprintf("export STALL=%d; grep -n '' %s | timeout 5.5 %%s %d%%s | ", rate/2+1, log, rate)
			runs.Go(func() { r.ours, errs[2*i] = b.busiestSecond(fmt.Sprintf(script, "throttle -r", "/s") + reader.script) })
			if withPV {
				r.peer = "pv"
				runs.Go(func() {
					r.theirs, errs[2*i+1] = b.busiestSecond(fmt.Sprintf(script, "pv -q -l -L", "") + reader.script)
				})
			}
			if rate >= 1000 { // each of these keeps a core busy
				runs.Wait()
			}
		}
		runs.Wait()
		if err := errors.Join(errs...); err != nil {
			return err
		}
		for _, r := range rows {
			if r.work != "" {
				b.add(r)
			}
		}
	}
	return nil
}

// busiestSecond runs a script that prints Unix times, and returns the most of them in any second.
func (b *bench) busiestSecond(script string) (float64, error) {
	var stderr bytes.Buffer
	cmd := b.command("bash", "-c", script)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	var arrivals []arrival
	for word := range strings.FieldsSeq(string(out)) {
		seconds, parseErr := strconv.ParseFloat(word, 64)
		err = errors.Join(err, parseErr)
		arrivals = append(arrivals, arrival{at: time.Duration(seconds * 1e9), lines: 1})
	}
	if len(arrivals) == 0 {
		err = errors.Join(err, errors.New("no line arrived"))
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w\n%s", script, err, &stderr)
	}
	return mostLines(arrivals, time.Second), nil
}
