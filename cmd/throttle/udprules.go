package main

import (
	"errors"
	"net/netip"
	"reflect"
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
	hasOtherLimit := len(c.Total) > 0 || o.hasRateFor()
	qualifiesLimit := len(o.selectors.keys)+len(o.selectors.passes) > 0 || !reflect.ValueOf(o.limits).IsZero()
	if len(c.Limits) == 0 && (hasOtherLimit || !qualifiesLimit) {
		c.Limits = []shaper.Limit{shaper.Unlimited()}
	}
}

// hasRateFor is true even of an empty file, which ctl reload may find filled.
func (o *datagramFlags) hasRateFor() bool {
	return len(o.limits.rateFor.pairs)+len(o.limits.rateFor.files) > 0
}

// datagramRules turns the flags into the rules for datagrams, live or captured.
// The trial is that of a key found in the payload, and nil for any other.
func (o *datagramFlags) datagramRules() (rules udp.Rules, payloadKey *trial, err error) {
	if o.link.given {
		o.makeRateOptional()
	}
	o.limits.rateFor.ofDatagrams = true
	if err := o.limits.readRateFor(o.selectors.keys); err != nil {
		return rules, nil, err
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
	rules.BySender = o.addressKey != nil && o.hasRateFor()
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

func describeDatagramKeys(key *cli.Flag) {
	addAddressKeys(key)
	key.Help = "limit each key on its own: ip, flow or prefix:V4BITS,V6BITS, or from the payload " +
		"field:N, json:PATH, logfmt:NAME, regex:RE, host, pattern or line; several make one key"
}

func addAddressKeys(key *cli.Flag) {
	key.Help += "; for datagrams also flow"
	key.Offer.Words = append([]string{"flow"}, key.Offer.Words...)
}

// datagramKey makes one key of every --key: those of addresses, and then those of the payload.
func (o *datagramFlags) datagramKey() (udp.Key, *trial, error) {
	typed := o.selectors.keys
	defer func() { o.selectors.keys = typed }()
	o.selectors.keys = nil // keySelector is to see only those of the payload
	for _, text := range typed {
		key, err := udp.ParseKey(text)
		switch {
		case err == nil:
			o.addressKey = joinKeys(o.addressKey, key)
		case errors.Is(err, udp.ErrUnknownKey):
			o.selectors.keys = append(o.selectors.keys, text)
		default:
			return nil, nil, cli.Usagef("--key: %w", err)
		}
	}
	find, t, err := o.selectors.keySelector()
	switch {
	case err != nil:
		return nil, nil, cli.Usage(err).Hint("for a key from the addresses, use ip, flow or prefix:24,48")
	case find == nil:
		return o.addressKey, nil, nil
	}
	return joinKeys(o.addressKey, udp.ByPayload(find)), t, nil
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
		scratch := keyScratch.Get().(*keyBuffer)
		n.NoteKey(key(scratch[:0], d))
		keyScratch.Put(scratch)
	}
}

// A keyBuffer has room for any key made of addresses: two of IPv6, with ports and zones.
type keyBuffer [128]byte

var keyScratch = sync.Pool{New: func() any { return new(keyBuffer) }}
