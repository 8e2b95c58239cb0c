package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/cmd/throttle/internal/signals"
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

var udpCommand = cli.Command{
	Name:    "udp",
	Usage:   "--listen ADDR --to ADDR [--rate LIMIT] [flags]",
	Summary: "relay UDP datagrams at a rate",
	About: `Relay datagrams from clients to a server, and the replies back, each client
through a socket of its own. What is over the limit is dropped, or waits first
if there is a --queue or a --max-delay. On SIGINT or SIGTERM it lets out what is
due within 5 s, and ends. --rate is optional with another limit, a bad link,
--control, --capture or --to -.`,
	Examples: `  throttle udp --listen :514 --to logs.example:514 --rate 200/s --key ip --total 5000/s
  throttle udp --listen :514 --to - --rate 100/s --key ip --rate-for 10.0.9.0/24=unlimited
  throttle udp --listen 5002 --to 5001 --rate 20Mbit/s --queue 100
  throttle udp --listen :4433 --to 8443 --reply-rate 50Mbit/s --drop=codel --latency 25ms --loss 1%
  throttle udp --listen 8125 --to 8126 --rate 100/s --key 'regex:^[^:]+' --dropped rest.pcap`,
	Common: []string{"listen", "to", "rate", "key", "queue", "stats"},
	New: func() cli.Options {
		return &udpOptions{capture: recording{flag: "--capture"}, dropped: recording{flag: "--dropped"}}
	},
}

// drainTime is well within the 10 s that Docker allows between SIGTERM and SIGKILL.
const drainTime = 5 * time.Second

type udpOptions struct {
	datagramFlags
	sharing sharingFlags
	reports reportFlags

	config           udp.Config
	listen, to       string
	null, bytes      bool
	capture, dropped recording
	drops            *report.DropNotices
}

func (o *udpOptions) Flags() cli.Flags {
	common := o.flags().Describe("drop", "what a full queue drops: newest (the default), oldest or codel")
	return slices.Concat(common, o.sharing.flags(), o.reports.flags().Without("size"), cli.Flags{
		{Name: "listen", Arg: "ADDR", Group: cli.Addresses, Set: cli.Text(&o.listen),
			Help: "where clients send: PORT (on 127.0.0.1), HOST:PORT, or :PORT for every interface"},
		{Name: "to", Arg: "ADDR", Group: cli.Addresses, Set: cli.Text(&o.to),
			Help: "the server: PORT or HOST:PORT; or - to write each datagram to stdout as a line"},
		{Name: "null", Short: "z", Group: cli.Addresses, Needs: "to -", Set: cli.Bool(&o.null),
			Help: "with --to -, end each datagram with NUL"},
		{Name: "bytes", Group: cli.Addresses, Needs: "to -", Set: cli.Bool(&o.bytes),
			Excludes: []string{"null"}, Why: "--bytes is about the output; to limit bytes, give the rate in them: --rate 1MB/s",
			Help: "with --to -, write payloads as they are, with nothing added"},
		noOffloadFlag(&o.config.NoOffload),
		{Name: "reply-rate", Arg: "LIMIT", Group: cli.Limits, Repeats: true, Set: cli.LimitList(&o.config.Replies.Limits),
			Help: "limit the replies too; with --key ip, flow or prefix, those to each client"},
		{Name: "reply-total", Arg: "LIMIT", Group: cli.Limits, Repeats: true, Set: cli.LimitList(&o.config.Replies.Total),
			Help: "cap all replies together"},
		droppedFlag(&o.dropped.path),
		{Name: "idle", Arg: "TIME", Group: cli.Sessions, Set: cli.Duration(&o.config.Idle),
			Help: "end a session after this much silence (60s)"},
		{Name: "max-sessions", Arg: "N", Group: cli.Sessions, Set: cli.Int(&o.config.MaxSessions, 1),
			Help: "beyond N, end the longest idle one (16384)"},
		{Name: "capture", Arg: "FILE", Group: cli.Reports, Set: cli.Output(&o.capture.path), Offer: cli.Files,
			Help: "record what is forwarded, as pcap"},
	}).Edit(func(f *cli.Flag) {
		f.Excludes, f.Why = []string{"to -"}, "with no server, there are no sessions and no replies"
	}, "reply-rate", "reply-total", "idle", "max-sessions")
}

func (o *udpOptions) Run(operands []string) error {
	if err := o.sharing.share(&o.limits.config); err != nil {
		return err
	}
	defer o.sharing.close()
	if err := cmp.Or(o.setEnds(operands), o.setRules(), o.checkOutputs()); err != nil {
		return err
	}
	o.setHooks()
	relay, err := udp.Listen(context.Background(), o.config)
	if err != nil {
		return explainStoreError(err, explainListenError(err))
	}
	defer relay.Close()

	j := &job{noun: "datagram", shaper: relay.Shaper(udp.Request), drops: o.drops, savedIn: o.dropped.path}
	if !o.writesStdout() {
		j.replies = relay.Shaper(udp.Reply)
	}
	j.limitsOnlyReplies = o.limitsReplies() && !o.Given("rate", "total")
	j.link = &relayLink{relay: relay, flags: o.link}
	j.rateFor = &o.limits.rateFor
	j.reopens = []reopen{o.capture.reopen, o.dropped.reopen}
	j.more = func(t *report.Totals) { o.addRelayTotals(t, relay.Stats()) }
	j.start = func() error {
		// The files are created last, so that a mistake leaves old ones alone.
		if err := o.openFiles(relay); err != nil {
			o.closeFiles()
			return err
		}
		if most := relay.Stats().Sessions.Max; most < int64(o.config.MaxSessions) {
			report.Notice("--max-sessions is lowered to %d, which is what the descriptor limit (ulimit -n) allows", most)
		}
		o.announce()
		j.link.announceSeed()
		return nil
	}
	j.run = func(ctx context.Context) error {
		j.finishing.Store(true)
		defer report.QueueNotices()()
		defer o.closeFiles()
		defer o.selectors.endTrials()
		defer o.noteOverflows(relay)
		defer relay.Close()
		defer context.AfterFunc(signals.Second(), func() { relay.Close() })()
		return relay.Serve(ctx)
	}
	o.sharing.watch(j, true)
	return o.reports.supervise(j)
}

// addRelayTotals adds what only a relay counts.
func (o *udpOptions) addRelayTotals(t *report.Totals, stats udp.Stats) {
	t.KernelOverflows = &stats.Requests.KernelOverflows
	if o.writesStdout() {
		return
	}
	t.Replies = new(report.AccountOf(stats.Replies.Stats))
	t.Replies.KernelOverflows = &stats.Replies.KernelOverflows
	t.Sessions = &stats.Sessions.Open
	t.SessionsOpened = &stats.Sessions.Opened
	t.SessionsEvicted = &stats.Sessions.Evicted
	t.Refusals = &stats.Refusals
}

// noteOverflows tells of the losses that no notice of drops has covered.
func (o *udpOptions) noteOverflows(relay *udp.Relay) {
	stats := relay.Stats()
	if lost := stats.Requests.KernelOverflows + stats.Replies.KernelOverflows; lost > 0 && !o.reports.quiet {
		report.Notice("the kernel dropped at least %s before they could be read; see that sysctl net.core.rmem_max allows 4 MiB",
			report.Plural(lost, "datagram"))
	}
}

func explainListenError(err error) error {
	switch {
	case errors.Is(err, udp.ErrLoop):
		return cli.Usage(err).Hint("give --to the server's address, and --listen another port")
	case errors.Is(err, syscall.EADDRINUSE):
		return cli.Failed(err).Hint("stop the program that has the port (ss -ulpn shows it), or choose another")
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return cli.Failed(err).Hint("--listen takes an address of this machine, or :PORT for all of them")
	case errors.Is(err, fs.ErrPermission):
		return cli.Failed(err).Hint("listening on a port below 1024 takes CAP_NET_BIND_SERVICE or root")
	case errors.As(err, new(*net.DNSError)):
		return cli.Failed(err).Hint("check the name, or give an IP address")
	}
	return err
}

// setRules sets the rules for requests and for replies.
func (o *udpOptions) setRules() (err error) {
	if err := o.checkRequestFlags(); err != nil {
		return err
	}
	o.link.oneWay = o.writesStdout()
	waitsOnlyForReader := o.writesStdout() && o.limits.config.Waits() && !o.Given("algorithm", "burst", "start-empty", "textbook")
	switch {
	case o.Given("rate"):
	case o.limitsReplies(), waitsOnlyForReader:
		o.limits.config.Limits = []shaper.Limit{shaper.Unlimited()}
	case o.Given("capture", "to -", "control"):
		o.makeRateOptional()
	}
	if o.config.Requests, err = o.datagramRules(); err != nil || o.writesStdout() {
		return err
	}
	return o.setReplyRules()
}

// setEnds sets what the relay listens on and sends to.
func (o *udpOptions) setEnds(operands []string) (err error) {
	const example = "as in: throttle udp --listen 5353 --to 127.0.0.1:53 --rate 100/s"
	switch {
	case len(operands) > 0:
		return cli.Usagef("unexpected argument %q: udp takes only flags", operands[0]).Hint("give each value after its flag, " + example)
	case o.listen == "":
		return cli.Usagef("no --listen address given").Hint("say where clients send, " + example)
	case o.to == "":
		return cli.Usagef("no --to address given").Hint("say where the server is, " + example)
	}
	c := &o.config
	c.DrainTime = drainTime
	if c.Listen, err = udpAddr("listen", o.listen); err != nil {
		return err
	}
	if !o.writesStdout() {
		c.To, err = udpAddr("to", o.to)
		return err
	}
	lines := linerate.NewLineWriter(os.Stdout)
	lines.Null, lines.Raw = o.null, o.bytes
	if isTerminal(os.Stdout) {
		lines.Escape = escapeControls
	}
	c.Output = lines
	return nil
}

func (o *udpOptions) limitsReplies() bool { return o.Given("reply-rate", "reply-total") }

// checkRequestFlags refuses what shapes only requests, if only replies are limited.
func (o *udpOptions) checkRequestFlags() error {
	switch {
	case o.Given("rate") || !o.limitsReplies():
	case o.Given("algorithm", "burst"):
		return cli.Usagef("--algorithm and --burst mean nothing without --rate").Hint("for replies, write them in the limit: --reply-rate 1000/s,token,burst=50")
	case o.Given("total", "rate-for"):
	case o.Given("pass"):
		return cli.Usagef("--pass means nothing without --rate").Hint("it exempts requests, and never replies")
	case slices.ContainsFunc(o.selectors.keys, isPayloadKey):
		return cli.Usagef("a --key from the payload means nothing without --rate").Hint("replies are keyed by ip, flow or prefix:24,48")
	}
	return nil
}

// setReplyRules has replies wait and be dropped as requests are. What is about
// --rate, or about a request's payload, does not carry over.
func (o *udpOptions) setReplyRules() error {
	requests, r := &o.config.Requests, &o.config.Replies
	r.Overhead, r.Link = requests.Overhead, o.link.ways[udp.Reply]
	if !o.limitsReplies() && !o.Given("control") { // or ctl may set a limit later
		return nil
	}
	r.StartEmpty, r.Textbook = requests.StartEmpty, requests.Textbook
	r.Queue, r.MaxDelay, r.Policy = requests.Queue, requests.MaxDelay, requests.Policy
	if len(r.Limits) == 0 {
		r.Limits = []shaper.Limit{shaper.Unlimited()}
	}
	r.Key = o.addressKey
	if r.Key != nil {
		r.MaxKeys = requests.MaxKeys
	} else if len(r.Total) > 0 {
		r.Key = func([]byte, udp.Datagram) []byte { return nil } // a total needs keys, and one will do
	}
	if err := r.Check(); err != nil {
		return cli.Usage(err)
	}
	return checkLimits(r.Config)
}

// writesStdout reports whether datagrams go to stdout and not to a server.
func (o *udpOptions) writesStdout() bool { return o.to == "-" }

func (o *udpOptions) checkOutputs() error {
	outputs := []namedFile{fileAt(o.capture.path), fileAt(o.dropped.path), o.sharing.storeFile()}
	if o.writesStdout() {
		outputs = slices.Insert(outputs, 0, standard("stdout", os.Stdout))
	}
	return cmp.Or(o.capture.check(), o.dropped.check(), refuseOverlap(nil, outputs...), refuseSharedPipe(outputs))
}

// escapeControls keeps senders on the network from controlling a terminal. It leaves newlines alone.
func escapeControls(text []byte) []byte {
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		lines[i] = report.Printable(line)
	}
	return []byte(strings.Join(lines, "\n"))
}

// setHooks turns what the relay does into notices and captures.
func (o *udpOptions) setHooks() {
	o.drops = report.NewDropNotices(o.reports.quiet)
	o.config.Notice = o.notice
	if o.Given("capture") {
		o.config.Forwarded = func(at time.Time, _ udp.Direction, d udp.Datagram) { o.capture.add(at, d) }
	}
	if o.Given("dropped", "control") || !o.reports.quiet {
		o.config.Dropped = o.drop
	}
}

func (o *udpOptions) drop(at time.Time, way udp.Direction, d udp.Datagram, why shaper.Reason) {
	o.dropped.addDropped(at, d, why)
	if way == udp.Request {
		noteDatagram(&o.drops.Drops, o.config.Requests.Key, d, why)
		return
	}
	d.From, d.To = d.To, d.From // as its key saw it
	noteDatagram(&o.drops.Replies, o.addressKey, d, why)
}

func (o *udpOptions) notice(err error) {
	switch {
	case errors.Is(err, udp.ErrSend) && o.reports.quiet:
	case errors.Is(err, syscall.EPIPE): // stdout's reader has left, which ends us without a word
	case errors.Is(err, udp.ErrSessionsFull), errors.Is(err, udp.ErrNoPorts):
		report.Notice("%v (see --max-sessions and --idle)", err)
	default:
		report.Notice("%v", err)
	}
}

// openFiles says where the relay listens if it succeeds, before either file can complain.
func (o *udpOptions) openFiles(relay *udp.Relay) error {
	for _, r := range []*recording{&o.capture, &o.dropped} {
		r.complaining.Lock()
		defer r.complaining.Unlock()
	}
	if err := o.capture.open(); err != nil {
		return err
	}
	// A file that has only now been created may be the other one, by another name.
	if err := refuseOverlap(nil, fileAt(o.capture.path), fileAt(o.dropped.path)); err != nil {
		return err
	}
	if err := o.dropped.open(); err != nil {
		return err
	}
	report.PrintLine("listening on " + relay.Addr().String())
	return nil
}

func (o *udpOptions) closeFiles() {
	o.capture.close()
	o.dropped.close()
}
