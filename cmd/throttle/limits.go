package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

// limitFlags are the flags that make a shaper.Config.
type limitFlags struct {
	config  shaper.Config
	drop    bool
	rateFor rateFor
}

// unitFlags are what every command has that limits a series of units.
type unitFlags struct {
	cli.Parsed
	limits    limitFlags
	selectors selectorFlags
}

// readRateFor fills in the config's LimitsFor.
func (o *unitFlags) readRateFor() (err error) {
	if o.Given("rate-for") {
		o.limits.rateFor.keys = o.selectors.keys
		o.limits.config.LimitsFor, err = o.limits.rateFor.limits()
	}
	return err
}

// flags returns all three tables.
func (l *limitFlags) flags() cli.Flags {
	return slices.Concat(l.rateFlags(), l.excessFlags(), l.perKeyFlags())
}

// rateFlags say what the limit is.
func (l *limitFlags) rateFlags() cli.Flags {
	c := &l.config
	return cli.Flags{
		{Name: "rate", Short: "r", Arg: "LIMIT", Group: cli.Limits, Repeats: true, Set: cli.LimitList(&c.Limits),
			Help: "the limit; repeat it for several at once"},
		{Name: "algorithm", Short: "a", Arg: "NAME", Group: cli.Limits, Set: cli.Value(&c.Algorithm, driver.ParseAlgorithm),
			Help: "token, leaky, fixed, sliding or rolling", Offer: cli.Words("token", "leaky", "fixed", "sliding", "rolling")},
		{Name: "burst", Short: "b", Arg: "N|SIZE", Group: cli.Limits, Repeats: true, Set: l.setBurst,
			Help: "how much a token bucket passes at once"},
		{Name: "start-empty", Group: cli.Limits, Set: cli.Bool(&c.StartEmpty),
			Help: "begin as if the limit had just been used up"},
		{Name: "textbook", Group: cli.Limits, Set: cli.Bool(&c.Textbook),
			Help: "follow the textbook pseudocode, which lets one unit too many through"},
	}
}

// policyNames are indexed by shaper.Policy.
var policyNames = []string{shaper.Newest: "newest", shaper.Oldest: "oldest", shaper.CoDel: "codel"}

// excessFlags say what becomes of units that are over the limit.
func (l *limitFlags) excessFlags() cli.Flags {
	return cli.Flags{
		{Name: "drop", Short: "d", Arg: "POLICY", Bare: "newest", Group: cli.Excess, Set: l.setDrop, Offer: cli.Words(policyNames...),
			Help: "drop the excess instead of waiting; where there is a queue, POLICY is newest, oldest or codel"},
		{Name: "queue", Arg: "N|SIZE", Group: cli.Excess, Set: cli.Size(&l.config.Queue),
			Help: "let this much wait, per key, before dropping"},
		{Name: "max-delay", Arg: "TIME", Group: cli.Excess, Set: cli.Duration(&l.config.MaxDelay),
			Help: "let units wait this long before dropping"},
	}
}

// perKeyFlags are for a command that has --key.
func (l *limitFlags) perKeyFlags() cli.Flags {
	return cli.Flags{
		{Name: "total", Arg: "LIMIT", Group: cli.Keys, Needs: "key", Repeats: true, Set: cli.LimitList(&l.config.Total),
			Help: "cap all keys together; keys that wait get equal shares"},
		{Name: "rate-for", Arg: "KEY=LIMIT", Group: cli.Keys, Needs: "key", Repeats: true, Set: l.rateFor.set,
			Help: "this key's own limit, in place of --rate; KEY may be a CIDR block, or have a * at one end; @FILE reads one pair a line"},
		{Name: "max-keys", Arg: "N", Group: cli.Keys, Needs: "key", Set: cli.Int(&l.config.MaxKeys, 1),
			Help: "how many keys can have a limit of their own at once; the rest share one (1000000)"},
	}
}

// setBurst takes one value for each measure.
func (l *limitFlags) setBurst(text string) error {
	n, err := driver.ParseSize(text)
	if err != nil {
		return err
	}
	for _, measure := range []shaper.Measure{shaper.Units, shaper.Bytes, shaper.Tokens} {
		switch earlier := l.config.Burst.In(measure); {
		case n.In(measure) == 0:
		case earlier != 0 && earlier != n.In(measure):
			return errors.New("given twice for one measure, with different values")
		default:
			l.config.Burst = l.config.Burst.With(measure, n.In(measure))
		}
	}
	return nil
}

func (l *limitFlags) setDrop(text string) error {
	var name string
	if err := cli.Choice(&name, policyNames...)(text); err != nil {
		return err
	}
	l.drop = true
	l.config.Policy = shaper.Policy(slices.Index(policyNames, name))
	return nil
}

// droppedFlag is --dropped, which each command that has it saves in its own format.
func droppedFlag(path *string) cli.Flag {
	return cli.Flag{Name: "dropped", Arg: "FILE", Group: cli.Excess, Set: cli.Output(path), Offer: cli.Files, Help: "save what is dropped"}
}

// checkLimits refuses limits that are missing or contradict each other.
func checkLimits(config shaper.Config) error {
	if len(config.Limits) == 0 && len(config.LimitsFor)+len(config.Total) > 0 {
		return cli.Usagef("no --rate given").Hint("say what a key gets unless --rate-for names it; that may be --rate unlimited")
	}
	if len(config.Limits) == 0 {
		return cli.Usagef("no limit given").Hint("add one, such as --rate 100/s or --rate 1MiB/s")
	}
	if _, _, err := config.Resolve(); err != nil {
		return cli.Usage(err)
	}
	return nil
}

// checkCost refuses a limit of tokens without --cost, and the other way round.
func checkCost(config shaper.Config, hasCost bool) error {
	all := slices.Concat(config.Limits, config.Total, config.Sharing.Fallback)
	for _, limits := range config.LimitsFor {
		all = append(all, limits...)
	}
	switch countsTokens := shaper.Limits(all).Counts(shaper.Tokens); {
	case countsTokens && !hasCost:
		return cli.Usagef("a limit of tokens needs --cost").Hint("say where a line has its number of tokens, as in --cost json:tokens")
	case hasCost && !countsTokens:
		return cli.Usagef("--cost means nothing without a limit of tokens").Hint("add one, such as --rate '90k tokens/min'")
	}
	return nil
}

// refuseBareLimit catches "throttle 5/s", where a limit stands in place of an operand.
func refuseBareLimit(config shaper.Config, operands []string) error {
	if len(config.Limits) > 0 {
		return nil
	}
	for _, operand := range operands {
		if _, err := shaper.ParseLimit(operand); err == nil && fileAt(operand).info == nil {
			return cli.Usagef("no limit given").Hint("write --rate %s", shellWord(operand))
		}
	}
	return nil
}

// shellWord quotes text, if it needs that to be typed as one word.
func shellWord(text string) string {
	if text != "" && !strings.ContainsAny(text, " \t\n\"'\\$`|&;<>()*?[]#~!{}") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
