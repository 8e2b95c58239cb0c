package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

type options struct {
	binary string
	rounds int
	only   regexp.Regexp
}

// A bench is what a suite works with.
type bench struct {
	options
	table
	ctx      context.Context // ends on an interrupt
	dir      string          // temporary; commands run here
	throttle string          // the binary under test; also first on the PATH of scripts
}

func newBench(ctx context.Context, dir string, opts options) (*bench, error) {
	b := &bench{options: opts, ctx: ctx, dir: dir, throttle: filepath.Join(dir, "throttle")}
	if opts.binary != "" {
		binary, err := filepath.Abs(opts.binary)
		if err != nil {
			return nil, err
		}
		return b, os.Symlink(binary, b.throttle)
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", b.throttle, "github.com/throttle/throttle/cmd/throttle")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building throttle: %w\n%s", err, out)
	}
	return b, nil
}

// wants reports whether the user asked for this work.
func (b *bench) wants(work string) bool { return b.only.MatchString(work) }

// has reports whether a program is installed, and names it under the table if not.
func (b *bench) has(program string) bool {
	_, err := exec.LookPath(program)
	if err != nil {
		b.note("Skipped %s, which is not installed.", program)
	}
	return err == nil
}

// command prepares a program to run in the temporary folder.
func (b *bench) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.ctx, name, args...)
	cmd.Dir = b.dir
	cmd.Env = append(os.Environ(),
		"PATH="+b.dir+string(os.PathListSeparator)+os.Getenv("PATH"),
		"XDG_STATE_HOME="+b.dir,
		"LC_ALL=C") // awk's fastest locale
	cmd.WaitDelay = time.Second
	return cmd
}

// run times a bash script, whose output it discards.
func (b *bench) run(script string) (time.Duration, error) {
	var stderr bytes.Buffer
	cmd := b.command("bash", "-o", "pipefail", "-c", script)
	cmd.Stderr = &stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return 0, fmt.Errorf("%s: %w\n%s", script, err, &stderr)
	}
	return time.Since(start), nil
}

// spent is what one process used.
type spent struct {
	wall, cpu time.Duration
	peakMB    float64
}

// meter runs a script, and reports on the one command in it that follows the
// word $METER. Check b.has("time") first: this takes GNU time, because Linux
// counts our own peak memory into that of any child that we start ourselves.
func (b *bench) meter(script string) (spent, error) {
	if _, err := b.run(`METER="env time -q -o meter -f %e,%U,%S,%M"; ` + script); err != nil {
		return spent{}, err
	}
	report, err := os.ReadFile(filepath.Join(b.dir, "meter"))
	if err != nil {
		return spent{}, err
	}
	var wall, user, system, kib float64
	_, err = fmt.Sscanf(string(report), "%f,%f,%f,%f", &wall, &user, &system, &kib)
	return spent{time.Duration(wall * 1e9), time.Duration((user + system) * 1e9), kib * 1024 / 1e6}, err
}

// A peer is another program, and the script in which it does the same work.
type peer struct{ program, script string }

// race times our script and those of the peers, and adds a row that sets us
// against the fastest of them. The work is an amount of the unit's numerator:
// 500, for 500 MB in MB/s.
func (b *bench) race(r row, amount float64, ours string, peers ...peer) error {
	if !b.wants(r.work) {
		return nil
	}
	peers = slices.DeleteFunc(slices.Clone(peers), func(p peer) bool { return !b.has(p.program) })
	scripts := []string{ours}
	for _, p := range peers {
		scripts = append(scripts, p.script)
	}
	times, err := b.inTurn(scripts...)
	if err != nil {
		return err
	}
	r.ours = amount / times[0].Seconds()
	for i, p := range peers {
		if speed := amount / times[i+1].Seconds(); speed > r.theirs {
			r.peer, r.theirs = p.program, speed
		}
	}
	b.add(r)
	return nil
}

// inTurn returns the median time of each script. They take turns, so that a
// change in the machine's speed falls on all of them alike.
func (b *bench) inTurn(scripts ...string) ([]time.Duration, error) {
	samples := make([][]time.Duration, len(scripts))
	for range max(b.rounds, 1) {
		for i, script := range scripts {
			took, err := b.run(script)
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], took)
		}
	}
	medians := make([]time.Duration, len(scripts))
	for i := range samples {
		medians[i] = percentile(samples[i], 50)
	}
	return medians, nil
}

// percentile returns the smallest sample that p percent do not exceed. There
// must be at least one.
func percentile[T ~int | ~int64 | ~float64](samples []T, p int) T {
	rank := (len(samples)*p + 99) / 100
	return slices.Sorted(slices.Values(samples))[max(rank, 1)-1]
}
