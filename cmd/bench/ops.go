package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

func init() { register("ops", "take, ctl, and the cost of being watched", operations) }

var milliseconds = lessIsBetter("ms")

func operations(b *bench) error {
	return cmp.Or(takeAlone(b), setWhileAsleep(b), costOfWatching(b))
}

func takeAlone(b *bench) error {
	r := row{work: "an uncontended `take` on a file, whole process", unit: milliseconds, target: atMost(10)}
	if !b.wants(r.work) {
		return nil
	}
	var times []time.Duration
	for range 50 * b.rounds {
		cmd, start := b.command(b.throttle, "take", "--shared", "./alone", "-r", "1000000/h"), time.Now()
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%v: %w", cmd, err)
		}
		times = append(times, time.Since(start))
	}
	r.ours = percentile(times, 50).Seconds() * 1000
	b.add(r)
	return nil
}

func setWhileAsleep(b *bench) error {
	for _, flags := range []string{"", " --shared ./asleep"} {
		r := row{work: "from starting `ctl set 1000/s` to the next line of `-r 1/h" + flags + "`", unit: milliseconds, target: atMost(50)}
		if !b.wants(r.work) {
			continue
		}
		var times []time.Duration
		for range 3 * b.rounds {
			// The store would keep the last round's limit, as that was set on purpose.
			if err := os.RemoveAll(filepath.Join(b.dir, "asleep")); err != nil {
				return err
			}
			took, err := b.timeSet(strings.Fields(flags))
			if err != nil {
				return err
			}
			times = append(times, took)
		}
		r.ours = percentile(times, 100).Seconds() * 1000
		b.add(r)
	}
	return nil
}

func (b *bench) timeSet(flags []string) (time.Duration, error) {
	pipe := b.command(b.throttle, append([]string{"-r", "1/h", "--control", "asleep.sock"}, flags...)...)
	pipe.Stdin = strings.NewReader("a\nb\n")
	stdout, err := pipe.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := pipe.Start(); err != nil {
		return 0, err
	}
	defer time.AfterFunc(5*time.Second, func() { _ = pipe.Process.Kill() }).Stop()
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	time.Sleep(50 * time.Millisecond)

	ctl, start := b.command(b.throttle, "ctl", "asleep.sock", "set", "1000/s"), time.Now()
	if err := ctl.Start(); err != nil {
		return 0, cmp.Or(err, pipe.Wait())
	}
	lines.Scan()
	took := time.Since(start)
	_, err = io.Copy(io.Discard, stdout)
	return took, cmp.Or(err, ctl.Wait(), pipe.Wait())
}

// costOfWatching runs for long enough that starting up is not what it measures.
func costOfWatching(b *bench) error {
	for _, mode := range []struct {
		name, flags string
		copies      int
	}{{"counting lines", "", 8}, {"by key", "-k field:1 --drop", 2}} {
		r := row{work: "throughput lost to `--progress --metrics --control`, " + mode.name, unit: lessIsBetter("%"), target: atMost(5)}
		if !b.wants(r.work) {
			continue
		}
		log, err := b.input(accessLog, logMB)
		if err != nil {
			return err
		}
		plain := "throttle -r 1000000000/s " + mode.flags + strings.Repeat(" "+log, mode.copies)
		pair := []string{plain + " | cat", plain + " --progress --metrics 0 --control watched.sock | cat"}
		var losses []float64
		for range 3 {
			times, err := b.inTurn(pair...)
			if err != nil {
				return err
			}
			losses = append(losses, 100*(1-times[0].Seconds()/times[1].Seconds()))
		}
		r.ours = percentile(losses, 50)
		b.add(r)
	}
	return nil
}
