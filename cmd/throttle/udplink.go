package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/udp"
)

// linkFlags are the flags that emulate a bad network.
type linkFlags struct {
	ways [2]udp.Link // by udp.Direction
	seed uint64
	// Which flags were given, even as zero.
	given, hasChance, hasSeed bool

	// The command sets these before resolve.
	repeatable bool // the seed is zero unless one is given, so that every run has the same result
	oneWay     bool // there are no replies
	mayChange  bool // ctl may bring chance into it later
}

func (l *linkFlags) flags() cli.Flags {
	return cli.Flags{
		{Name: "latency", Arg: "TIME", Group: cli.Link,
			Set:  l.eachWay(func(to *udp.Link, text string) error { return cli.DurationOrZero(&to.Latency)(text) }),
			Help: "delay each datagram this long after the limit; here and below, X/Y is X for requests and Y for replies"},
		{Name: "jitter", Arg: "TIME", Group: cli.Link,
			Set:  noting(&l.hasChance, l.eachWay(func(to *udp.Link, text string) error { return cli.DurationOrZero(&to.Jitter)(text) })),
			Help: "vary the delay by up to this much either way, keeping each client's order"},
		{Name: "loss", Arg: "P%", Group: cli.Link, Set: noting(&l.hasChance, l.eachWay(setLoss)),
			Help: "lose this share at random; 2%,burst=5 loses it in runs that average five datagrams"},
		{Name: "reorder", Arg: "P%", Group: cli.Link,
			Set:  noting(&l.hasChance, l.eachWay(func(to *udp.Link, text string) error { return cli.Value(&to.Reorder, parsePercent)(text) })),
			Help: "let this share skip the latency, and so overtake"},
		{Name: "seed", Arg: "N", Group: cli.Link, Set: noting(&l.hasSeed, cli.Value(&l.seed, parseSeed)),
			Help: "give the same sequence of datagrams the same losses, jitter and order"},
	}
}

// eachWay reads a value for both directions, or REQUESTS/REPLIES.
func (l *linkFlags) eachWay(set func(to *udp.Link, text string) error) cli.Setter {
	return noting(&l.given, func(text string) error {
		values := strings.Split(text, "/")
		if len(values) > 2 {
			return fmt.Errorf("want one value, or two as REQUESTS/REPLIES, not %q", text)
		}
		for way := range l.ways {
			if err := set(&l.ways[way], strings.TrimSpace(values[way%len(values)])); err != nil {
				return err
			}
		}
		return nil
	})
}

// noting wraps set, to record that its flag was given.
func noting(given *bool, set cli.Setter) cli.Setter {
	return func(text string) error {
		*given = true
		return set(text)
	}
}

// setLoss reads "2%" or "2%,burst=5".
func setLoss(to *udp.Link, text string) (err error) {
	share, option, hasOption := strings.Cut(strings.Replace(text, "%,", "%\n", 1), "\n") // any other comma is a wrong decimal point
	to.LossBurst = 0
	if to.Loss, err = parsePercent(share); err != nil || !hasOption {
		return err
	}
	name, length, _ := strings.Cut(option, "=")
	to.LossBurst, err = strconv.ParseFloat(strings.TrimSpace(length), 64)
	if err != nil || !strings.EqualFold(strings.TrimSpace(name), "burst") || !(to.LossBurst >= 1) {
		return fmt.Errorf("want a burst of 1 or more after the share, as in 2%%,burst=5, not %q", option)
	}
	return nil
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

// resolve checks the links, and gives them a random seed unless one was given.
func (l *linkFlags) resolve() error {
	if l.hasSeed && !l.hasChance && !l.mayChange {
		return cli.Usagef("--seed means nothing without --loss, --jitter or --reorder")
	}
	if !l.hasSeed && !l.repeatable {
		l.seed = uint64(rand.Uint32()) // short enough to type
	}
	l.ways[udp.Request].Seed, l.ways[udp.Reply].Seed = l.seed, l.seed
	if err := l.check(); err != nil {
		return cli.Usage(err)
	}
	return nil
}

func (l *linkFlags) check() error {
	if l.oneWay && l.ways[udp.Request] != l.ways[udp.Reply] {
		return errors.New("no replies come this way, so the link takes one value and not X/Y")
	}
	for _, link := range l.ways {
		if link.Reorder > 0 && link.Latency == 0 {
			return errors.New("--reorder needs a --latency to skip, in the same direction")
		}
		if err := (&udp.Rules{Link: link}).Check(); err != nil {
			return err
		}
	}
	return nil
}

// usesChosenSeed reports whether a seed that the user does not know decides anything.
func (l *linkFlags) usesChosenSeed() bool {
	isRandom := func(link udp.Link) bool { return link.Loss > 0 || link.Jitter > 0 || link.Reorder > 0 }
	return !l.hasSeed && !l.repeatable && slices.ContainsFunc(l.ways[:], isRandom)
}

// announceSeed lets the user repeat a run.
func (l *linkFlags) announceSeed() {
	if l.usesChosenSeed() {
		report.Notice("to repeat this run's losses and jitter, add --seed %d", l.seed)
	}
}

// linkChangeFlags are the link's flags as "ctl set" takes them. Each checks its
// value, and stores the text in changes under its name.
func linkChangeFlags(changes *map[string]string) cli.Flags {
	flags := new(linkFlags).flags().Without("seed")
	for i, f := range flags {
		flags[i].Help = "with set, on a relay: " + f.Help
		flags[i].Set = func(text string) error {
			if *changes == nil {
				*changes = map[string]string{}
			}
			(*changes)[f.Name] = text
			return f.Set(text)
		}
	}
	return flags
}

// changer returns the function that applies what linkChangeFlags stored. What is
// not named stays as it is, and so does everything on an error.
func (l linkFlags) changer(relay *udp.Relay, quiet bool) func(changes map[string]string) error {
	var mu sync.Mutex
	announced := quiet || l.usesChosenSeed()
	return func(changes map[string]string) error {
		mu.Lock()
		defer mu.Unlock()
		next := l
		for _, f := range next.flags().Without("seed") {
			if text, ok := changes[f.Name]; ok {
				if err := f.Set(text); err != nil {
					return fmt.Errorf("--%s: %w", f.Name, err)
				}
			}
		}
		if err := next.check(); err != nil {
			return err
		}
		if l = next; !announced {
			announced = l.usesChosenSeed()
			l.announceSeed()
		}
		return errors.Join(relay.Shaper(udp.Request).SetLink(l.ways[udp.Request]), relay.Shaper(udp.Reply).SetLink(l.ways[udp.Reply]))
	}
}
