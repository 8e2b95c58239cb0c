package main

import (
	"fmt"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/throttle/throttle/shaper"
)

// runTrials start /bin/true for each line, four at once. A line has 1 kB, so
// MB/s reads as thousands of commands a second. The library has no runner: its
// face is what a Go program would write, a Shaper in front of os/exec.
func runTrials(b *bench) (trials []trial) {
	lines := func(mb float64) (lines []string) {
		for i := range int(mb * 1000) {
			lines = append(lines, fmt.Sprintf("%0999d", i))
		}
		return lines
	}
	for _, mode := range []struct {
		name, flags string
		key         func(line string) []byte
	}{{"run", "", nil}, {"run, keys", "--key line", func(line string) []byte { return []byte(line) }}} {
		trials = append(trials, trial{mode: mode.name, input: "1 kB lines", usualMB: 0.03,
			command: func(algorithm shaper.Algorithm, mb float64) (time.Duration, error) {
				args := fmt.Sprintf("run -r %s -a %s -j 4 %s -- true", neverReached, algorithm, mode.flags)
				cmd := b.command(b.throttle, strings.Fields(args)...)
				cmd.Stdin = strings.NewReader(strings.Join(lines(mb), "\n"))
				start := time.Now()
				err := cmd.Run()
				return time.Since(start), err
			},
			library: func(algorithm shaper.Algorithm, mb float64) (time.Duration, error) {
				return b.timeCommands(algorithm, mode.key, lines(mb))
			},
		})
	}
	return trials
}

func (b *bench) timeCommands(algorithm shaper.Algorithm, key func(string) []byte, lines []string) (time.Duration, error) {
	var jobs errgroup.Group
	jobs.SetLimit(4)
	start := time.Now()
	s, err := shaper.New(
		shaper.Config{Limits: []shaper.Limit{must(shaper.ParseLimit(neverReached))}, Algorithm: algorithm, Block: true},
		shaper.Hooks[string]{Key: key, Forward: func(line string) { jobs.Go(exec.Command("true", line).Run) }},
	)
	if err != nil {
		return 0, err
	}
	defer s.Close()
	s.HandleBatch(lines)
	if err := s.Drain(b.ctx); err != nil {
		return 0, err
	}
	err = jobs.Wait()
	return time.Since(start), err
}
