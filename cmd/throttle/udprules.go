package main

import (
	"errors"
	"slices"
	"sync"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

// datagramFlags are the flags that make udp.Rules, for the relay or for a capture.
type datagramFlags struct {
	limits    limitFlags
	selectors selectorFlags
	overhead  int
}

func (o *datagramFlags) flags() cli.Flags {
	return slices.Concat(o.selectors.flags().Edit("key", addAddressKeys), o.limits.flags(), cli.Flags{overheadFlag(&o.overhead)})
}

func addAddressKeys(key *cli.Flag) {
	key.Help += "; for datagrams also ip, flow or prefix:V4BITS,V6BITS"
	key.Offer.Words = append([]string{"ip", "flow", "prefix:"}, key.Offer.Words...)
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

// datagramRules turns the flags into the rules for datagrams, live or captured.
// The trial is that of a key found in the payload, and nil for any other.
func (o *datagramFlags) datagramRules() (rules udp.Rules, payloadKey *trial, err error) {
	rules = udp.Rules{Config: o.limits.config, Overhead: o.overhead}
	if o.overhead > udp.MaxOverhead {
		return rules, nil, cli.Usagef("--overhead %d is more than a datagram can hold", o.overhead).Hint("the IPv4 and UDP headers take 28")
	}
	if rules.Key, payloadKey, err = o.datagramKey(); err != nil {
		return rules, nil, err
	}
	if rules.Pass, err = matcher("pass", o.selectors.passes...); err != nil {
		return rules, nil, err
	}
	if err := o.selectors.checkSeparator(); err != nil {
		return rules, nil, err
	}
	return rules, payloadKey, checkLimits(rules.Config)
}

func (o *datagramFlags) datagramKey() (udp.Key, *trial, error) {
	if len(o.selectors.keys) == 0 {
		return nil, nil, nil
	}
	if len(o.selectors.keys) > 1 {
		return nil, nil, cli.Usagef("--key is given twice")
	}
	switch key, err := udp.ParseKey(o.selectors.keys[0]); {
	case err == nil:
		return key, nil, nil
	case !errors.Is(err, udp.ErrUnknownKey):
		return nil, nil, cli.Usagef("--key: %w", err)
	}
	find, t, err := o.selectors.keySelector()
	if err != nil {
		return nil, nil, cli.Usage(err).Hint("for a key from the addresses, use ip, flow or prefix:24,48")
	}
	return udp.ByPayload(find), t, nil
}

// noteDatagram tells the notices of a drop. The key may be nil.
func noteDatagram(n *report.DropNotices, key udp.Key, d udp.Datagram, why shaper.Reason) {
	if n.Note(why) && key != nil {
		scratch := keyScratch.Get().(*udp.KeyScratch)
		n.NoteKey(key(scratch[:0], d))
		keyScratch.Put(scratch)
	}
}

var keyScratch = sync.Pool{New: func() any { return new(udp.KeyScratch) }}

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
