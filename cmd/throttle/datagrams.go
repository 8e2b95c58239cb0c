package main

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

// datagramFlags are the flags that make udp.Rules, for the relay or for a capture.
type datagramFlags struct {
	unitFlags
	link     linkFlags
	overhead int

	addressKey udp.Key // the part of the key that is made of addresses, once datagramRules has run
}

func (o *datagramFlags) flags() cli.Flags {
	return slices.Concat(o.selectors.flags().Edit(describeDatagramKeys, "key"), o.limits.flags(), o.link.flags(), cli.Flags{overheadFlag(&o.overhead)})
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
	qualifiesLimit := o.Given("key", "pass", "algorithm", "burst", "start-empty", "textbook", "drop", "queue", "max-delay")
	if !o.Given("rate") && (o.Given("total", "rate-for") || !qualifiesLimit) {
		o.limits.config.Limits = []shaper.Limit{shaper.Unlimited()}
	}
}

// datagramRules turns the flags into the rules for datagrams, live or captured.
func (o *datagramFlags) datagramRules() (rules udp.Rules, err error) {
	if len(o.link.spec) > 0 {
		o.makeRateOptional()
	}
	if o.overhead > udp.MaxOverhead {
		return rules, cli.Usagef("--overhead %d is more than a datagram can hold", o.overhead).Hint("the IPv4 and UDP headers take 28")
	}
	o.limits.rateFor.ofDatagrams = true
	s := &o.selectors
	if err := cmp.Or(o.readRateFor(), o.resolveLink(), o.compileKeys(), o.checkPasses(), s.compilePass(), s.compileTable()); err != nil {
		return rules, err
	}
	rules = udp.Rules{
		Config: o.limits.config, Overhead: o.overhead, Link: o.link.ways[udp.Request],
		Key: o.addressKey, Pass: s.pass,
		BySender: o.addressKey != nil && o.Given("rate-for"), // even an empty file, which ctl reload may find filled
	}
	if s.key != nil {
		rules.Key = joinKeys(o.addressKey, udp.ByPayload(s.keyFunc(false)))
	}
	if err := rules.Check(); err != nil {
		return rules, cli.Usage(err)
	}
	return rules, checkLimits(o.limits.config)
}

const exemptSendersHint = "to exempt senders, write --key ip --rate-for %[1]s=unlimited"

func (o *datagramFlags) checkPasses() error {
	for _, text := range o.selectors.passes {
		if _, err := netip.ParsePrefix(text); err == nil {
			return cli.Usagef("--pass is a pattern for payloads, and %s is a network", text).
				Hint(exemptSendersHint+"; to match that text, write --pass '(%[1]s)'", text)
		}
	}
	return nil
}

// announce says, as a job starts, what the user may not expect of its flags.
func (o *datagramFlags) announce() {
	for _, text := range o.selectors.passes {
		if _, err := netip.ParseAddr(text); err == nil {
			report.Notice("--pass looks for %[1]s in payloads; "+exemptSendersHint, text)
		}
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

func describeDatagramKeys(key *cli.Flag) {
	addAddressKeys(key)
	key.Help = "limit each key on its own: ip, flow or prefix:V4BITS,V6BITS, or from the payload " +
		"field:N, json:PATH, logfmt:NAME, regex:RE, host, pattern or line; several make one key"
}

func addAddressKeys(key *cli.Flag) {
	key.Help += "; for datagrams also flow"
	key.Offer.Words = append([]string{"flow"}, key.Offer.Words...)
}

// compileKeys sorts every --key into those of addresses and those of the payload.
func (o *datagramFlags) compileKeys() error {
	var ofPayload []string
	for _, text := range o.selectors.keys {
		key, err := udp.ParseKey(text)
		switch {
		case err == nil:
			o.addressKey = joinKeys(o.addressKey, key)
		case errors.Is(err, udp.ErrUnknownKey):
			ofPayload = append(ofPayload, text)
		default:
			return cli.Usagef("--key: %w", err)
		}
	}
	if err := o.selectors.compileKey(ofPayload); err != nil {
		return cli.Usage(err).Hint("for a key from the addresses, use ip, flow or prefix:24,48")
	}
	return nil
}

// joinKeys returns both keys with a comma between, which no address contains.
// The first may be nil.
func joinKeys(addresses, rest udp.Key) udp.Key {
	if addresses == nil {
		return rest
	}
	return func(scratch []byte, d udp.Datagram) []byte {
		key := append(addresses(scratch, d), ',')
		return append(key, rest(key[len(key):], d)...)
	}
}

func isPayloadKey(key string) bool {
	_, err := udp.ParseKey(key)
	return errors.Is(err, udp.ErrUnknownKey)
}

// noteDatagram tells the notices of a drop. The key may be nil.
func noteDatagram(n *report.Drops, key udp.Key, d udp.Datagram, why shaper.Reason) {
	if n.Note(why) && key != nil {
		n.NoteKey(key(nil, d))
	}
}
