package main

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

var udpCommand = cli.Command{
	Name:    "udp",
	Usage:   "--listen ADDR --to ADDR [--rate LIMIT] [flags]",
	Summary: "relay UDP datagrams at a rate",
	About: `Relay datagrams from clients to a server, and the replies back, each client
through a socket of its own. What is over the limit is dropped, or waits first
if there is a --queue or a --max-delay. Runs until SIGINT or SIGTERM.
--rate is optional with another limit, a bad link, --capture or --to -.`,
	Examples: `  throttle udp --listen :514 --to logs.example:514 --rate 200/s --key ip --total 5000/s
  throttle udp --listen :514 --to - --rate 100/s --key ip --rate-for 10.0.9.0/24=unlimited
  throttle udp --listen 5002 --to 5001 --rate 20Mbit/s --queue 100
  throttle udp --listen :4433 --to 8443 --reply-rate 50Mbit/s --drop=codel --latency 25ms --loss 1%
  throttle udp --listen 8125 --to 8126 --rate 100/s --key 'regex:^[^:]+' --dropped rest.pcap`,
	Common: []string{"listen", "to", "rate", "key", "queue", "stats"},
	New:    func() cli.Options { return new(udpOptions) },
}

type udpOptions struct {
	cli.Parsed
	datagramFlags
	sharing sharingFlags
	reports reportFlags

	listen, to       string
	replyTotal       []shaper.Limit
	null             bool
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
	release, err := o.sharing.share(&o.Parsed, &o.limits.config)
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
