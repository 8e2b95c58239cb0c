package main

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper"
)

func init() { register("matrix", "every algorithm in every mode, in MB/s", matrix) }

// A trial is one way of using throttle on one kind of input. Its two faces do
// the same work under the given algorithm, and return the time that it took.
type trial struct {
	mode, input      string
	usualMB          float64
	onlyLeakyQueues  bool // the other algorithms drop at once
	command, library func(algorithm shaper.Algorithm, mb float64) (time.Duration, error)
}

var (
	faces = [2]string{"command", "library"}
	sizes = [2]float64{1, 10}
)

// timings holds those of a trial by face, size and algorithm.
type timings [2][2][]time.Duration

// lags reports whether a cell is over three times slower than a neighbour: the
// median algorithm, the other face or the other size. Modes and inputs are not
// set against each other, since their work differs.
func (t *timings) lags(face, size, algorithm int, unlikeOtherAlgorithms bool) bool {
	const startUp = 15 * time.Millisecond // of a process, and more than a short run's noise
	atOtherSize := time.Duration(float64(t[face][1-size][algorithm]) * sizes[size] / sizes[1-size])
	neighbour := min(t[1-face][size][algorithm], atOtherSize)
	if !unlikeOtherAlgorithms {
		neighbour = min(neighbour, percentile(t[face][size], 50))
	}
	return t[face][size][algorithm]-startUp > 3*neighbour
}

func matrix(b *bench) error {
	heading := []string{"Mode", "Input", "MB", "Through"}
	for _, algorithm := range algorithms {
		heading = append(heading, algorithm.String())
	}
	lines, lagging := [][]string{heading}, 0
	for _, t := range slices.Concat(pipeTrials(b), outputTrials(b), runTrials(b), datagramTrials(b)) {
		if !b.wants(t.mode + ", " + t.input) {
			continue
		}
		times, err := t.measure(b.rounds)
		if err != nil {
			return fmt.Errorf("%s, %s: %w", t.mode, t.input, err)
		}
		for size, scale := range sizes {
			for face, name := range faces {
				cells := []string{t.mode, t.input, figure(t.usualMB * scale), name}
				for algorithm, took := range times[face][size] {
					cell := figure(t.usualMB * scale / took.Seconds())
					if times.lags(face, size, algorithm, t.onlyLeakyQueues && algorithms[algorithm] == shaper.LeakyBucket) {
						cell, lagging = cell+" SLOW", lagging+1
					}
					cells = append(cells, cell)
				}
				lines = append(lines, cells)
			}
		}
	}
	if len(lines) == 1 {
		return nil
	}
	printMarkdown(os.Stdout, lines)
	fmt.Println()
	b.add(row{work: "more than 3x slower than a neighbour", unit: lessIsBetter("cells"), ours: float64(lagging), target: atMost(0)})
	b.note("A cell's neighbours are the median algorithm, the other size, and the command or the library. " +
		"The command's figures include its start-up, for which the comparison allows 15 ms.")
	b.note("Event time holds up to 48 MiB of lines. On 1 MB lines a fresh process spends most of its time faulting that memory in.")
	b.note("A leaky bucket that drops has a queue, so in modes drop and capture it does more work than the other algorithms, and is not set against them.")
	return nil
}

func (t trial) measure(rounds int) (times timings, err error) {
	for face, run := range [2]func(shaper.Algorithm, float64) (time.Duration, error){t.command, t.library} {
		for size, scale := range sizes {
			for _, algorithm := range algorithms {
				took, err := bestOf(rounds, func() (time.Duration, error) { return run(algorithm, t.usualMB*scale) })
				if err != nil {
					return times, err
				}
				times[face][size] = append(times[face][size], took)
			}
		}
	}
	return times, nil
}

// bestOf repeats only short runs, in which one interruption would show.
func bestOf(rounds int, run func() (time.Duration, error)) (time.Duration, error) {
	best, err := run()
	for total := best; err == nil && rounds > 1 && total < 50*time.Millisecond; rounds-- {
		var took time.Duration
		took, err = run()
		best, total = min(best, took), total+took
	}
	return best, err
}
