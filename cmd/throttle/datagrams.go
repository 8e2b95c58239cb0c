package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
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
