package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/cmd/throttle/internal/signals"
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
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
	New:    func() cli.Options { return new(udpOptions) },
}

// drainTime is well within the 10 s that Docker allows between SIGTERM and SIGKILL.
const drainTime = 5 * time.Second

type udpOptions struct {
	cli.Parsed
	datagramFlags
	sharing sharingFlags
	reports reportFlags

	listen, to       string
	replyTotal       []shaper.Limit
	null, bytes      bool
	replyRates       []shaper.Limit
	idle             time.Duration
	maxSessions      int
	noOffload        bool
	capture, dropped string
}

func (o *udpOptions) Flags() cli.Flags {
	common := o.flags().Edit("drop", func(f *cli.Flag) {
		f.Help = "what a full queue drops: newest (the default), oldest or codel"
	})
	return slices.Concat(common, o.sharing.flags(), o.reports.flags().Without("size"), cli.Flags{
		{Name: "listen", Arg: "ADDR", Group: cli.Addresses, Set: cli.Text(&o.listen),
			Help: "where clients send: PORT (on 127.0.0.1), HOST:PORT, or :PORT for every interface"},
		{Name: "to", Arg: "ADDR", Group: cli.Addresses, Set: cli.Text(&o.to),
			Help: "the server: PORT or HOST:PORT; or - to write each datagram to stdout as a line"},
		{Name: "null", Short: "z", Group: cli.Addresses, Set: cli.Bool(&o.null),
			Help: "with --to -, end each datagram with NUL"},
		{Name: "bytes", Group: cli.Addresses, Excludes: []string{"null"}, Set: cli.Bool(&o.bytes),
			Help: "with --to -, write payloads as they are, with nothing added"},
		noOffloadFlag(&o.noOffload),
		{Name: "reply-rate", Arg: "LIMIT", Group: cli.Limits, Repeats: true, Set: cli.LimitList(&o.replyRates),
			Help: "limit the replies too; with --key ip, flow or prefix, those to each client"},
		{Name: "reply-total", Arg: "LIMIT", Group: cli.Limits, Repeats: true, Set: cli.LimitList(&o.replyTotal),
			Help: "cap all replies together"},
		droppedFlag(&o.dropped),
		{Name: "idle", Arg: "TIME", Group: cli.Sessions, Set: cli.Duration(&o.idle),
			Help: "end a session after this much silence (60s)"},
		{Name: "max-sessions", Arg: "N", Group: cli.Sessions, Set: cli.Int(&o.maxSessions, 1),
			Help: "beyond N, end the longest idle one (16384)"},
		{Name: "capture", Arg: "FILE", Group: cli.Reports, Set: cli.Text(&o.capture), Offer: cli.Files,
			Help: "record what is forwarded, as pcap"},
	})
}

func (o *udpOptions) Run(operands []string) error {
	release, err := o.sharing.share(&o.limits.config)
	if err != nil {
		return err
	}
	defer release()
	config, keyTrial, err := o.relayConfig(operands)
	if err != nil {
		return err
	}
	watcher, err := o.newRelayWatcher(&config)
	if err != nil {
		return err
	}
	relay, err := udp.Listen(context.Background(), config)
	if err != nil {
		return explainStoreError(err, explainListenError(err))
	}
	defer relay.Close()

	j := &job{noun: "datagram", shaper: relay.Shaper(udp.Request), drops: watcher.drops, savedIn: o.dropped}
	if !o.writesStdout() {
		j.replies = relay.Shaper(udp.Reply)
	}
	j.limitsOnlyReplies = o.limitsReplies() && !o.Given("rate") && !o.Given("total")
	j.setLink = o.link.changer(relay, o.reports.quiet)
	j.rateFor = &o.limits.rateFor
	j.reopens = watcher.reopens()
	j.more = func(t *report.Totals) { o.addRelayTotals(t, relay.Stats()) }
	j.start = func() error {
		// The files are created last, so that a mistake leaves old ones alone.
		if err := watcher.openFiles(func() { report.PrintLine("listening on " + relay.Addr().String()) }); err != nil {
			watcher.closeFiles()
			return err
		}
		if most := relay.Stats().Sessions.Max; most < int64(o.maxSessions) {
			report.Notice("--max-sessions is lowered to %d, which is what the descriptor limit (ulimit -n) allows", most)
		}
		o.announce(o.reports.quiet)
		return nil
	}
	j.run = func(ctx context.Context) error {
		j.finishing.Store(true)
		defer report.QueueNotices()()
		defer watcher.closeFiles()
		defer keyTrial.end()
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

// relayConfig turns the flags into a relay's configuration, but for its hooks.
func (o *udpOptions) relayConfig(operands []string) (c udp.Config, keyTrial *trial, err error) {
	if c, err = o.relayEnds(operands); err != nil {
		return c, nil, err
	}
	o.link.mayChange = o.Given("control")
	o.link.oneWay = o.writesStdout()
	if err := o.checkRequestFlags(); err != nil {
		return c, nil, err
	}
	switch {
	case len(o.limits.config.Limits) > 0:
	case o.limitsReplies(), o.writesStdout() && o.waitsOnlyForReader():
		o.limits.config.Limits = []shaper.Limit{shaper.Unlimited()}
	case o.capture != "" || o.writesStdout() || o.Given("control"):
		o.makeRateOptional()
	}
	if c.Requests, keyTrial, err = o.datagramRules(); err != nil || o.writesStdout() {
		return c, keyTrial, err
	}
	c.Replies, err = o.replyRules(c.Requests)
	return c, keyTrial, err
}

// relayEnds returns a configuration with what the relay listens on and sends to.
func (o *udpOptions) relayEnds(operands []string) (c udp.Config, err error) {
	const example = "as in: throttle udp --listen 5353 --to 127.0.0.1:53 --rate 100/s"
	switch {
	case len(operands) > 0:
		return c, cli.Usagef("unexpected argument %q: udp takes only flags", operands[0]).Hint("give each value after its flag, " + example)
	case o.listen == "":
		return c, cli.Usagef("no --listen address given").Hint("say where clients send, " + example)
	case o.to == "":
		return c, cli.Usagef("no --to address given").Hint("say where the server is, " + example)
	case o.null && !o.writesStdout():
		return c, cli.Usagef("--null means nothing without --to -")
	case o.bytes && !o.writesStdout():
		return c, cli.Usagef("--bytes means nothing without --to -").Hint("to limit bytes, give the rate in them: --rate 1MB/s")
	}
	c = udp.Config{DrainTime: drainTime, Idle: o.idle, MaxSessions: o.maxSessions, NoOffload: o.noOffload}
	if c.Listen, err = udpAddr("listen", o.listen); err != nil {
		return c, err
	}
	if o.writesStdout() {
		err = o.setOutput(&c)
	} else {
		c.To, err = udpAddr("to", o.to)
	}
	return c, err
}

// waitsOnlyForReader reports whether there is a queue, and no flag that needs a limit.
func (o *udpOptions) waitsOnlyForReader() bool {
	needsLimit := []string{"algorithm", "burst", "start-empty", "textbook", "shared"}
	return o.limits.config.Waits() && !slices.ContainsFunc(needsLimit, o.Given)
}

func (o *udpOptions) limitsReplies() bool { return len(o.replyRates)+len(o.replyTotal) > 0 }

// checkRequestFlags refuses what shapes only requests, if only replies are limited.
func (o *udpOptions) checkRequestFlags() error {
	switch {
	case o.Given("rate") || !o.limitsReplies():
	case o.Given("algorithm") || o.Given("burst"):
		return cli.Usagef("--algorithm and --burst mean nothing without --rate").Hint("for replies, write them in the limit: --reply-rate 1000/s,token,burst=50")
	case o.Given("total") || o.Given("rate-for"):
	case o.Given("pass"):
		return cli.Usagef("--pass means nothing without --rate").Hint("it exempts requests, and never replies")
	case slices.ContainsFunc(o.selectors.keys, isPayloadKey):
		return cli.Usagef("a --key from the payload means nothing without --rate").Hint("replies are keyed by ip, flow or prefix:24,48")
	}
	return nil
}

// replyRules has replies wait and be dropped as requests are. What is about
// --rate, or about a request's payload, does not carry over.
func (o *udpOptions) replyRules(requests udp.Rules) (udp.Rules, error) {
	r := udp.Rules{Overhead: requests.Overhead, Link: o.link.ways[udp.Reply]}
	if !o.limitsReplies() && !o.Given("control") { // or ctl may set a limit later
		return r, nil
	}
	r.Config = shaper.Config{
		Limits:     o.replyRates,
		Total:      o.replyTotal,
		StartEmpty: requests.StartEmpty,
		Textbook:   requests.Textbook,
		Queue:      requests.Queue,
		MaxDelay:   requests.MaxDelay,
		Policy:     requests.Policy,
	}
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
		return r, cli.Usage(err)
	}
	return r, checkLimits(r.Config)
}

// writesStdout reports whether datagrams go to stdout and not to a server.
func (o *udpOptions) writesStdout() bool { return o.to == "-" }

// setOutput has the relay write to stdout, and refuses what needs a server.
func (o *udpOptions) setOutput(c *udp.Config) error {
	for _, flag := range []string{"reply-rate", "reply-total", "idle", "max-sessions"} {
		if o.Given(flag) {
			return cli.Usagef("--%s means nothing with --to -", flag).Hint("with no server, there are no sessions and no replies")
		}
	}
	stdout := standard("stdout", os.Stdout)
	for _, path := range []string{o.capture, o.dropped} {
		if err := refuseOverlap(nil, stdout, fileAt(path)); err != nil {
			return err
		}
		if err := refuseSharedPipe(stdout, fileAt(path)); err != nil {
			return err
		}
	}
	lines := linerate.NewLineWriter(os.Stdout)
	lines.Null, lines.Raw = o.null, o.bytes
	if isTerminal(os.Stdout) {
		lines.Escape = escapeControls
	}
	c.Output = lines
	return nil
}

// escapeControls keeps senders on the network from controlling a terminal. It leaves newlines alone.
func escapeControls(text []byte) []byte {
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		lines[i] = report.Printable(line)
	}
	return []byte(strings.Join(lines, "\n"))
}

// A relayWatcher turns what a relay does into notices and captures.
type relayWatcher struct {
	quiet              bool
	keys               [2]udp.Key // by direction
	drops              *report.DropNotices
	forwarded, dropped recording
}

// newRelayWatcher sets the hooks of config.
func (o *udpOptions) newRelayWatcher(config *udp.Config) (*relayWatcher, error) {
	w := &relayWatcher{
		quiet: o.reports.quiet, drops: report.NewDropNotices(o.reports.quiet),
		keys:      [2]udp.Key{udp.Request: config.Requests.Key, udp.Reply: o.addressKey},
		forwarded: recording{flag: "--capture", path: o.capture},
		dropped:   recording{flag: "--dropped", path: o.dropped},
	}
	for _, r := range []*recording{&w.forwarded, &w.dropped} {
		if err := r.check(); err != nil {
			return nil, err
		}
	}
	if err := refuseSharedPipe(fileAt(o.capture), fileAt(o.dropped)); err != nil {
		return nil, err
	}
	config.Notice = w.notice
	if o.capture != "" {
		config.Forwarded = func(at time.Time, _ udp.Direction, d udp.Datagram) { w.forwarded.add(at, d) }
	}
	if o.dropped != "" || !o.reports.quiet || o.Given("control") {
		config.Dropped = w.drop
	}
	return w, refuseOverlap(nil, fileAt(o.capture), fileAt(o.dropped), o.sharing.storeFile())
}

func (w *relayWatcher) drop(at time.Time, way udp.Direction, d udp.Datagram, why shaper.Reason) {
	w.dropped.addDropped(at, d, why)
	drops := &w.drops.Drops
	if way == udp.Reply {
		drops = &w.drops.Replies
		d.From, d.To = d.To, d.From // as its key saw it
	}
	noteDatagram(drops, w.keys[way], d, why)
}

func (w *relayWatcher) notice(err error) {
	switch {
	case errors.Is(err, udp.ErrSend) && w.quiet:
	case errors.Is(err, syscall.EPIPE): // stdout's reader has left, which ends us without a word
	case errors.Is(err, udp.ErrSessionsFull), errors.Is(err, udp.ErrNoPorts):
		report.Notice("%v (see --max-sessions and --idle)", err)
	default:
		report.Notice("%v", err)
	}
}

// openFiles calls announce if it succeeds, before either file can complain.
func (w *relayWatcher) openFiles(announce func()) error {
	for _, r := range []*recording{&w.forwarded, &w.dropped} {
		r.complaining.Lock()
		defer r.complaining.Unlock()
	}
	if err := w.forwarded.open(); err != nil {
		return err
	}
	// A file that has only now been created may be the other one, by another name.
	if err := refuseOverlap(nil, fileAt(w.forwarded.path), fileAt(w.dropped.path)); err != nil {
		return err
	}
	if err := w.dropped.open(); err != nil {
		return err
	}
	announce()
	return nil
}

func (w *relayWatcher) reopens() (all []reopen) {
	for _, r := range []*recording{&w.forwarded, &w.dropped} {
		if r.path != "" {
			all = append(all, r.reopen)
		}
	}
	return all
}

func (w *relayWatcher) closeFiles() {
	w.forwarded.close()
	w.dropped.close()
}

// A recording is the capture that a flag asks for. With no path it does nothing.
type recording struct {
	flag, path string
	recorder   *capture.Recorder
	isOpen     atomic.Bool

	complaining sync.Mutex
	complaint   string // the last one
}

func (r *recording) check() error {
	switch {
	case r.path == "-":
		return cli.Usagef("%s takes the name of a file", r.flag).Hint("for standard output, write /dev/stdout")
	case strings.HasSuffix(strings.ToLower(r.path), ".gz"):
		return cli.Usagef("%s records live traffic as plain pcap, and %s names gzip", r.flag, r.path).Hint("leave out .gz, or write %s >(gzip > FILE)", r.flag)
	}
	return nil
}

func (r *recording) open() (err error) {
	if r.path == "" {
		return nil
	}
	if r.recorder, err = capture.NewRecorder(r.path, r.complain); err != nil {
		return fmt.Errorf("%s: %w", r.flag, err)
	}
	r.isOpen.Store(true)
	return nil
}

func (r *recording) reopen() (finish func(commit bool), err error) {
	if !r.isOpen.Load() {
		return nil, fmt.Errorf("%s: the file is still being opened", r.flag)
	}
	if finish, err = r.recorder.Reopen(); err != nil {
		return nil, fmt.Errorf("%s: %w", r.flag, err)
	}
	return finish, nil
}

func (r *recording) add(at time.Time, d udp.Datagram) {
	if r.recorder != nil {
		r.recorder.Record(at, d.From, d.To, d.Payload)
	}
}

// addDropped waits for the disk once a queue is being emptied, as no traffic is left to hold up.
func (r *recording) addDropped(at time.Time, d udp.Datagram, why shaper.Reason) {
	if r.recorder != nil && why == shaper.ReasonClosed {
		r.recorder.BlockWhenFull()
	}
	r.add(at, d)
}

func (r *recording) close() {
	if r.recorder != nil {
		r.complain(r.recorder.Close())
	}
}

func (r *recording) complain(err error) {
	r.complaining.Lock()
	defer r.complaining.Unlock()
	if err != nil && err.Error() != r.complaint {
		r.complaint = err.Error()
		report.Notice("%s: %v", r.flag, err)
	}
}
