package main

import (
	"net/netip"
	"reflect"
	"slices"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

// datagramFlags are the flags that make udp.Rules, for the relay or for a capture.
type datagramFlags struct {
	limits    limitFlags
	selectors selectorFlags
	link      linkFlags
	overhead  int

	addressKey udp.Key // the part of the key that is made of addresses, once datagramRules has run
}

func (o *datagramFlags) flags() cli.Flags {
	return slices.Concat(o.selectors.flags().Edit("key", describeDatagramKeys), o.limits.flags(), o.link.flags(), cli.Flags{overheadFlag(&o.overhead)})
}

func overheadFlag(to *int) cli.Flag {
	return cli.Flag{Name: "overhead", Arg: "BYTES", Group: cli.Limits, Set: cli.Int(to, 0),
		Help: "add this to each datagram's cost, such as 28 for the IPv4 and UDP headers"}
}

func toFlag(to *string) cli.Flag {
	return cli.Flag{Name: "to", Arg: "ADDR", Group: cli.Addresses, Set: cli.Text(to), Help: "where datagrams go: PORT or HOST:PORT"}
}

func noOffloadFlag(to *bool) cli.Flag {
	return cli.Flag{Name: "no-offload", Group: cli.Addresses, Needs: "to", Set: cli.Bool(to), Help: "turn GSO and GRO off"}
}

// makeRateOptional is for a job that is of use with no limit. Flags that only
// qualify a limit still need one.
func (o *datagramFlags) makeRateOptional() {
	c := &o.limits.config
	hasOtherLimit := len(c.Total)+len(c.LimitsFor) > 0
	qualifiesLimit := len(o.selectors.keys)+len(o.selectors.passes) > 0 || !reflect.ValueOf(o.limits).IsZero()
	if len(c.Limits) == 0 && (hasOtherLimit || !qualifiesLimit) {
		c.Limits = []shaper.Limit{shaper.Unlimited()}
	}
}

// datagramRules turns the flags into the rules for datagrams, live or captured.
// The trial is that of a key found in the payload, and nil for any other.
func (o *datagramFlags) datagramRules() (rules udp.Rules, payloadKey *trial, err error) {
	if o.link.given {
		o.makeRateOptional()
	}
	rules = udp.Rules{Config: o.limits.config, Overhead: o.overhead}
	if o.overhead > udp.MaxOverhead {
		return rules, nil, cli.Usagef("--overhead %d is more than a datagram can hold", o.overhead).Hint("the IPv4 and UDP headers take 28")
	}
	if err := o.link.resolve(); err != nil {
		return rules, nil, err
	}
	rules.Link = o.link.ways[udp.Request]
	if rules.Key, payloadKey, err = o.datagramKey(); err != nil {
		return rules, nil, err
	}
	if o.addressKey != nil {
		rules.LimitsFor = nil
		if rules.Networks, err = networkLimits(o.limits.config.LimitsFor); err != nil {
			return rules, nil, err
		}
	}
	if rules.Pass, err = o.datagramPass(); err != nil {
		return rules, nil, err
	}
	if err := o.selectors.checkSeparator(); err != nil {
		return rules, nil, err
	}
	if err := rules.Check(); err != nil {
		return rules, nil, cli.Usage(err)
	}
	return rules, payloadKey, checkLimits(o.limits.config)
}

const exemptSendersHint = "to exempt senders, write --key ip --rate-for %[1]s=unlimited"

func (o *datagramFlags) datagramPass() (func(payload []byte) bool, error) {
	for _, text := range o.selectors.passes {
		if _, err := netip.ParsePrefix(text); err == nil {
			return nil, cli.Usagef("--pass is a pattern for payloads, and %s is a network", text).
				Hint(exemptSendersHint+"; to match that text, write --pass '(%[1]s)'", text)
		}
	}
	return o.selectors.passMatcher()
}

// announce says, as a job starts, what the user may not expect of its flags.
func (o *datagramFlags) announce(quiet bool) {
	for _, text := range o.selectors.passes {
		if _, err := netip.ParseAddr(text); err == nil {
			report.Notice("--pass looks for %[1]s in payloads; "+exemptSendersHint, text)
		}
	}
	if !quiet {
		o.link.announceSeed()
	}
}

// udpAddr reads the address that a flag gives.
func udpAddr(flag, text string) (udp.Addr, error) {
	addr, err := udp.ParseAddr(text)
	switch {
	case err != nil:
		return addr, cli.Usagef("--%s: %w", flag, err)
	case addr.Port == 0 && flag != "listen":
		return addr, cli.Usagef("--%s needs a port other than 0", flag)
	}
	return addr, nil
}
