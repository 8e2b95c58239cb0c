package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"sync"
	"time"
)

func init() { register("shared", "one limit across processes, on a file and on Redis", sharedLimits) }

const (
	fleetSize  = 4
	fleetRate  = 100_000
	fleetLines = 100_000 // for each pipe
)

func sharedLimits(b *bench) error {
	killOne := func(pipes []*exec.Cmd) error { return pipes[0].Process.Kill() }
	err := cmp.Or(b.fairShares("a file", "./fair"), b.survives("on a file, one pipe killed", "./killed", killOne))
	if err != nil || !b.has("redis-server") {
		return err
	}
	server, err := b.startRedis()
	if err != nil {
		return err
	}
	defer server.kill()
	restart := func([]*exec.Cmd) error {
		server.kill()
		time.Sleep(500 * time.Millisecond)
		return server.start()
	}
	return cmp.Or(
		b.fairShares("Redis", server.url("fair")),
		b.survives("on Redis, one pipe killed", server.url("killed"), killOne),
		b.survives("on Redis, which is killed and restarted", server.url("restart"), restart),
	)
}

func (b *bench) fairShares(where, store string) error {
	work := fmt.Sprintf("four pipes share 100000/s on %s", where)
	if !b.wants(work) {
		return nil
	}
	each, _, err := b.fleet(store, nil)
	if err != nil {
		return err
	}
	// By then all have started, and until then none has finished.
	const from, until = 500 * time.Millisecond, 3 * time.Second
	counts, total := make([]float64, fleetSize), 0.0
	for i, arrivals := range each {
		for _, a := range arrivals {
			if a.at >= from && a.at < until {
				counts[i] += float64(a.lines)
			}
		}
		total += counts[i]
	}
	off := math.Abs(total/(until-from).Seconds()/fleetRate - 1)
	b.add(row{work: work + ", error of their sum", unit: lessIsBetter("%"), ours: 100 * off, target: atMost(2)})
	b.add(row{work: work + ", smallest share", unit: moreIsBetter("%"), ours: 100 * slices.Min(counts) / total, target: atLeast(20)})
	return nil
}

func (b *bench) survives(what, store string, fault func([]*exec.Cmd) error) error {
	work := "the four " + what
	if !b.wants(work) {
		return nil
	}
	each, lost, err := b.fleet(store, fault)
	if err != nil {
		return err
	}
	all := slices.Concat(each...)
	slices.SortFunc(all, func(x, y arrival) int { return cmp.Compare(x.at, y.at) })
	lines := lessIsBetter("lines")
	b.add(row{work: work + ", most in a second", unit: lines, ours: mostLines(all, time.Second), target: atMost(fleetRate * 1.01)})
	b.add(row{work: work + ", lost by the living", unit: lines, ours: float64(lost), target: atMost(0)})
	return nil
}

// fleet runs the pipes to their end, with a fault after a second and a half.
// It returns when each one's output arrived, and how many lines never did.
func (b *bench) fleet(store string, fault func([]*exec.Cmd) error) (each [][]arrival, lost int, err error) {
	var input []byte
	for i := range fleetLines {
		input = fmt.Appendf(input, "line %d\n", i)
	}
	pipes, outputs, start := make([]*exec.Cmd, fleetSize), make([]timedOutput, fleetSize), time.Now()
	failures := make([]error, fleetSize+1)
	var running sync.WaitGroup
	for i := range pipes {
		outputs[i].start = start
		pipes[i] = b.command(b.throttle, "-r", fmt.Sprintf("%d/s", fleetRate), "--shared", store)
		pipes[i].Stdin, pipes[i].Stdout = bytes.NewReader(input), &outputs[i]
		if err := pipes[i].Start(); err != nil {
			running.Wait()
			return nil, 0, err
		}
		running.Go(func() {
			defer time.AfterFunc(30*time.Second, func() { _ = pipes[i].Process.Kill() }).Stop()
			failures[i] = pipes[i].Wait()
		})
	}
	if fault != nil {
		time.Sleep(1500 * time.Millisecond)
		failures[fleetSize] = fault(pipes)
	}
	running.Wait()
	for i, out := range outputs {
		each = append(each, out.arrivals)
		switch killed := fault != nil && i == 0 && !pipes[i].ProcessState.Exited(); {
		case killed:
			failures[i] = nil
		case !bytes.Equal(out.data, input):
			lost += max(1, fleetLines-bytes.Count(out.data, []byte{'\n'}))
		}
	}
	return each, lost, errors.Join(failures...)
}

// timedOutput keeps what is written to it, and when.
type timedOutput struct {
	start    time.Time
	data     []byte
	arrivals []arrival
}

func (o *timedOutput) Write(p []byte) (int, error) {
	o.arrivals = append(o.arrivals, arrival{time.Since(o.start), bytes.Count(p, []byte{'\n'}), len(p)})
	o.data = append(o.data, p...)
	return len(p), nil
}
