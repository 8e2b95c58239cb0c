package main

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/shaper"
)

type takeOptions struct {
	cli.Parsed
	limits  limitFlags
	sharing sharingFlags

	keys          []string
	count         int
	tokens        int64
	timeout, hold time.Duration
	check, reset  bool
	quiet, json   bool
}

func (o *takeOptions) Flags() cli.Flags {
	return slices.Concat(o.limits.rateFlags().Without("textbook"), o.sharing.flags().Only("shared"), cli.Flags{
		{Name: "key", Short: "k", Arg: "TEXT", Group: cli.Taking, Repeats: true, Set: cli.Texts(&o.keys),
			Help: "use this key's limit in the store"},
		{Name: "count", Short: "n", Arg: "N", Group: cli.Taking, Set: cli.Int(&o.count, 1),
			Help: "take N turns at once; under a byte rate, N bytes (1)"},
		{Name: "cost", Arg: "N", Group: cli.Taking, Set: cli.Value(&o.tokens, parseTokens),
			Help: "what this call costs under a limit of tokens"},
		{Name: "drop", Short: "d", Group: cli.Taking, Set: o.setDrop, Excludes: []string{"timeout"},
			Help: "exit 75 rather than wait"},
		{Name: "timeout", Arg: "TIME", Group: cli.Taking, Set: cli.DurationOrZero(&o.timeout),
			Help: "exit 75 rather than wait longer for a turn"},
		{Name: "check", Group: cli.Taking, Set: cli.Bool(&o.check), Excludes: []string{"reset", "hold", "drop", "timeout"},
			Help: "print what remains, and take nothing"},
		{Name: "reset", Group: cli.Taking, Set: cli.Bool(&o.reset), Excludes: []string{"hold", "drop", "timeout", "count", "cost"},
			Help: "refill the limit; with --rate, replace it for every process"},
		{Name: "hold", Arg: "TIME", Group: cli.Taking, Set: cli.Value(&o.hold, parseHold), Excludes: []string{"drop", "timeout", "count", "cost"},
			Help: "let nobody through for this long; takes a header's seconds, HTTP date or Unix time"},
		{Name: "quiet", Short: "q", Group: cli.Reports, Set: cli.Bool(&o.quiet),
			Help: "say nothing of a refusal, a long wait or a changed limit"},
		{Name: "json", Group: cli.Reports, Needs: "check", Set: cli.Bool(&o.json), Help: "print JSON"},
	})
}

// key joins several --key flags as a pipe joins the values of its selectors.
func (o *takeOptions) key() string {
	if len(o.keys) == 1 {
		return o.keys[0]
	}
	var key []byte
	for i, text := range o.keys {
		key = selector.AppendPart(key, i, []byte(text))
	}
	return string(key)
}

func (o *takeOptions) setDrop(text string) error {
	if cli.Bool(&o.limits.drop)(text) != nil {
		return cli.Usagef("take has no queue to drop from").Hint("write --drop, with no value")
	}
	return nil
}

func parseTokens(text string) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("want a whole number of tokens, not %q", text)
	}
	return n, nil
}

// parseHold takes a time such as 2min, or the value of a header such as Retry-After
// or X-RateLimit-Reset, perhaps with the CR that ended its line.
func parseHold(text string) (hold time.Duration, err error) {
	text = strings.TrimSpace(text)
	until := func(t time.Time) (time.Duration, error) { return max(time.Until(t), 0), nil }
	// Go would read a zone that it does not know as UTC.
	if date, err := http.ParseTime(text); err == nil && slices.Contains([]string{"GMT", "UTC"}, date.Format("MST")) {
		return until(date)
	}
	withUnit := text
	switch n, err := strconv.ParseFloat(text, 64); {
	case 1e9 <= n && n < 1e10: // 31 years is no delay, but a Unix time since 2001
		return until(time.UnixMilli(int64(n * 1000)))
	case 1e12 <= n && n < 1e13:
		return until(time.UnixMilli(int64(n)))
	case err == nil:
		withUnit += "s"
	}
	if text == "" || cli.DurationOrZero(&hold)(withUnit) != nil {
		return 0, fmt.Errorf("want seconds, a time such as 2min, an HTTP date or a Unix time, not %q", text)
	}
	return hold, nil
}

func (o *takeOptions) validate(program []string) error {
	if o.sharing.shared == "" {
		return cli.Usagef("no store given").Hint("name the limit that the runs share, as in --shared api")
	}
	takes := !o.Given("check", "reset", "hold")
	switch {
	case !takes && len(program) > 0:
		return cli.Usagef("--check, --reset and --hold take no turn, so they run no command")
	case !o.Given("rate", "algorithm", "burst"):
		return nil // the store knows its limit
	}
	if err := checkLimits(o.limits.config); err != nil {
		return err
	}
	return o.validateMeasures(takes)
}

func (o *takeOptions) validateMeasures(takes bool) error {
	limits := shaper.Limits(o.limits.config.Limits)
	switch {
	case slices.ContainsFunc(limits, func(l shaper.Limit) bool { return l.Local }):
		return cli.Usagef("take ends after one turn, so a local limit would limit nothing").Hint("leave out ,local")
	case limits.Counts(shaper.Units) && limits.Counts(shaper.Bytes):
		return cli.Usagef("-n is a number of calls or of bytes, so the rates cannot count both").Hint("take twice, from two stores")
	case o.Given("cost") && !limits.Counts(shaper.Tokens):
		return cli.Usagef("--cost needs a limit of tokens").Hint("add one, such as --rate '90k tokens/min'")
	case takes && !o.Given("cost") && limits.Counts(shaper.Tokens):
		return cli.Usagef("a limit of tokens needs --cost").Hint("give this call's tokens, as in --cost 500")
	case o.Given("count") && limits.Counts(shaper.Tokens) && !limits.Counts(shaper.Units) && !limits.Counts(shaper.Bytes):
		return cli.Usagef("-n counts calls, and only tokens are limited").Hint("use --cost alone")
	}
	return o.refuseTokensAsCalls(limits)
}

// refuseTokensAsCalls catches "-r 60/min -r 10000/min -n 500". Of two limits
// with one period the larger can never apply, so it was meant for
// tokens. Taking 500 from 60 would leave a debt of minutes.
func (o *takeOptions) refuseTokensAsCalls(limits shaper.Limits) error {
	counts := slices.DeleteFunc(slices.Clone(limits), func(l shaper.Limit) bool { return l.Measure != shaper.Units || l.IsUnlimited() })
	for _, calls := range counts {
		for _, tokens := range counts {
			alike := calls.Algorithm == tokens.Algorithm && calls.Burst == tokens.Burst
			if o.count > 1 && alike && calls.Count < tokens.Count && calls.Period == tokens.Period {
				tokens.Measure = shaper.Tokens
				return cli.Usagef("-n %d would count as %[1]d calls under %s", o.count, calls).
					Hint("for tokens, write --rate %s --rate %s --cost %d", calls, shellWord(tokens.String()), o.count)
			}
		}
	}
	return nil
}
