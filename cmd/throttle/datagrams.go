package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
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
