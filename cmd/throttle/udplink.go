package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/udp"
)

// linkFlags are the flags that emulate a bad network.
type linkFlags struct {
	link udp.Link
	// Which flags were given, even as zero.
	hasLatency, hasJitterOrLoss, hasSeed bool
	// repeatable keeps the seed at zero unless one is given, for a command whose
	// result is the same on every run.
	repeatable bool
}

func (l *linkFlags) flags() cli.Flags {
	return cli.Flags{
		{Name: "latency", Arg: "TIME", Group: cli.Link, Set: noting(&l.hasLatency, cli.DurationOrZero(&l.link.Latency)),
			Help: "delay each datagram this long after the limit, in each direction"},
		{Name: "jitter", Arg: "TIME", Group: cli.Link, Set: noting(&l.hasJitterOrLoss, cli.DurationOrZero(&l.link.Jitter)),
			Help: "vary the delay by up to this much either way, keeping each client's order"},
		{Name: "loss", Arg: "P%", Group: cli.Link, Set: noting(&l.hasJitterOrLoss, cli.Value(&l.link.Loss, parsePercent)),
			Help: "lose this share of the datagrams at random, in each direction"},
		{Name: "seed", Arg: "N", Group: cli.Link, Set: noting(&l.hasSeed, cli.Value(&l.link.Seed, parseSeed)),
			Help: "give the same sequence of datagrams the same losses and jitter"},
	}
}

// noting wraps set, to record that its flag was given.
func noting(given *bool, set cli.Setter) cli.Setter {
	return func(text string) error {
		*given = true
		return set(text)
	}
}

// parsePercent insists on the sign, as a bare 0.1 could be a share or a percentage.
func parsePercent(text string) (share float64, err error) {
	number, hasSign := strings.CutSuffix(strings.TrimSpace(text), "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !(0 <= percent && percent <= 100) || !hasSign && percent != 0 {
		return 0, fmt.Errorf("want a percentage from 0%% to 100%% with its sign, such as 0.5%%, not %q", text)
	}
	return percent / 100, nil
}

func parseSeed(text string) (uint64, error) {
	seed, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("want a whole number, 0 or more, not %q", text)
	}
	return seed, nil
}

// resolve returns the link, with a random seed unless one was given.
func (l *linkFlags) resolve() (udp.Link, error) {
	if l.hasSeed && !l.hasJitterOrLoss {
		return l.link, cli.Usagef("--seed means nothing without --loss or --jitter")
	}
	if l.choosesSeed() {
		l.link.Seed = uint64(rand.Uint32()) // short enough to type
	}
	return l.link, nil
}

func (l *linkFlags) choosesSeed() bool {
	return !l.hasSeed && !l.repeatable && (l.link.Loss > 0 || l.link.Jitter > 0)
}

// announceSeed lets the user repeat a run.
func (l *linkFlags) announceSeed() {
	if l.choosesSeed() {
		report.Notice("to repeat this run's losses and jitter, add --seed %d", l.link.Seed)
	}
}
