package main

import (
	"errors"
	"fmt"
	"maps"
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
	// spec has the values as typed, by flag, which is how ctl sends and shows them.
	spec      map[string]string
	seed      uint64
	announces bool        // the seed is random, and the user is yet to be told it
	oneWay    bool        // there are no replies
	ways      [2]udp.Link // by udp.Direction
}

func (l *linkFlags) flags() cli.Flags {
	l.spec = map[string]string{}
	set := func(name string) cli.Setter {
		return func(text string) error {
			l.spec[name] = text
			return l.setEachWay(name, text)
		}
	}
	return cli.Flags{
		{Name: "latency", Arg: "TIME", Group: cli.Link, Set: set("latency"),
			Help: "delay each datagram this long after the limit; here and below, X/Y is X for requests and Y for replies"},
		{Name: "jitter", Arg: "TIME", Group: cli.Link, Set: set("jitter"),
			Help: "vary the delay by up to this much either way, keeping each client's order"},
		{Name: "loss", Arg: "P%", Group: cli.Link, Set: set("loss"),
			Help: "lose this share at random; 2%,burst=5 loses it in runs that average five datagrams"},
		{Name: "reorder", Arg: "P%", Group: cli.Link, Set: set("reorder"),
			Help: "let this share skip the latency, and so overtake"},
		{Name: "seed", Arg: "N", Group: cli.Link, Set: cli.Value(&l.seed, parseSeed),
			Help: "give the same sequence of datagrams the same losses, jitter and order"},
	}
}

// setEachWay reads a flag's value for both directions, or REQUESTS/REPLIES.
func (l *linkFlags) setEachWay(name, text string) (err error) {
	values := strings.Split(text, "/")
	if len(values) > 2 {
		return fmt.Errorf("want one value, or two as REQUESTS/REPLIES, not %q", text)
	}
	for way := 0; way < len(l.ways) && err == nil; way++ {
		switch to, value := &l.ways[way], strings.TrimSpace(values[way%len(values)]); name {
		case "latency":
			err = cli.DurationOrZero(&to.Latency)(value)
		case "jitter":
			err = cli.DurationOrZero(&to.Jitter)(value)
		case "loss":
			err = setLoss(to, value)
		case "reorder":
			to.Reorder, err = parsePercent(value)
		default:
			err = errors.New("a link has no such flag")
		}
	}
	return err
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

// resolveLink checks the links, and gives live ones a random seed unless one was
// given. Offline the seed is zero, so that every run has the same result.
func (o *datagramFlags) resolveLink() error {
	l := &o.link
	if o.Given("seed") && !o.Given("loss", "jitter", "reorder", "control") { // ctl may bring chance into it later
		return cli.Usagef("--seed means nothing without --loss, --jitter or --reorder")
	}
	if o.Given("to") && !o.Given("seed") {
		l.seed = uint64(rand.Uint32()) // short enough to type
		l.announces = !o.Given("quiet")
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

// announceSeed lets the user repeat a run, once a random seed decides anything.
func (l *linkFlags) announceSeed() {
	isRandom := func(link udp.Link) bool { return link.Loss > 0 || link.Jitter > 0 || link.Reorder > 0 }
	if l.announces && slices.ContainsFunc(l.ways[:], isRandom) {
		report.Notice("to repeat this run's losses and jitter, add --seed %d", l.seed)
		l.announces = false
	}
}

// A relayLink is the link of a running relay, which ctl shows and changes.
type relayLink struct {
	relay *udp.Relay
	mu    sync.Mutex
	flags linkFlags
}

func (l *relayLink) announceSeed() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flags.announceSeed()
}

func (l *relayLink) spec() map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.flags.spec)
}

// change leaves what is not named as it is, and everything on an error.
func (l *relayLink) change(changes map[string]string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := l.flags
	for name, text := range changes {
		if err := next.setEachWay(name, text); err != nil {
			return fmt.Errorf("--%s: %w", name, err)
		}
	}
	if err := next.check(); err != nil {
		return err
	}
	maps.Copy(next.spec, changes)
	next.announceSeed()
	l.flags = next
	return errors.Join(l.relay.Shaper(udp.Request).SetLink(next.ways[udp.Request]), l.relay.Shaper(udp.Reply).SetLink(next.ways[udp.Reply]))
}
