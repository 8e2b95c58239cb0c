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
	Usage:   "--listen ADDR --to ADDR --rate LIMIT [flags]",
	Summary: "relay UDP datagrams at a rate",
	About: `Relay datagrams from clients to a server, and the replies back, each client
through a socket of its own. What is over the limit is dropped, or waits first
if there is a --queue or a --max-delay. Runs until SIGINT or SIGTERM.`,
	Examples: `  throttle udp --listen 5353 --to 53 --rate 50/s --key ip --total 5000/s
  throttle udp --listen 5002 --to 5001 --rate 20Mbit/s --queue 100
  throttle udp --listen :4433 --to 8443 --rate 8Mbit/s --reply-rate 50Mbit/s --drop=codel
  throttle udp --listen 8125 --to 8126 --rate 100/s --key 'regex:^[^:]+'
  throttle udp --listen 5514 --to 514 --rate 200/s --pass '^<[0-2]>' --dropped rest.pcap`,
	Common: []string{"listen", "to", "rate", "key", "queue", "stats"},
	New:    func() cli.Options { return new(udpOptions) },
}

type udpOptions struct {
	cli.Parsed
	datagramFlags
	sharing sharingFlags
	reports reportFlags

	listen, to       string
	replyRates       []shaper.Limit
	idle             time.Duration
	maxSessions      int
	noOffload        bool
	capture, dropped string
}

func (o *udpOptions) Flags() cli.Flags {
	return slices.Concat(o.datagramFlags.flags(), o.sharing.flags(), o.reports.flags().Without("size"), cli.Flags{
		{Name: "listen", Arg: "ADDR", Group: cli.Addresses, Set: cli.Text(&o.listen),
			Help: "where clients send: PORT (on 127.0.0.1), HOST:PORT, or :PORT for every interface"},
		toFlag(&o.to),
		noOffloadFlag(&o.noOffload),
		{Name: "reply-rate", Arg: "LIMIT", Group: cli.Limits, Repeats: true, Set: cli.LimitList(&o.replyRates),
			Help: "limit the replies too"},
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
	j.replies = relay.Shaper(udp.Reply)
	j.limitsOnlyReplies = !o.Given("rate") && !o.Given("total") && (o.Given("reply-rate") || o.Given("reply-total"))
	j.more = func(t *report.Totals) {
		stats := relay.Stats()
		t.Replies, t.Sessions, t.KernelOverflows = new(report.AccountOf(stats.Replies.Stats)), &stats.Sessions.Open, &stats.Requests.KernelOverflows
		t.SessionsOpened, t.SessionsEvicted, t.Replies.KernelOverflows = &stats.Sessions.Opened, &stats.Sessions.Evicted, &stats.Replies.KernelOverflows
	}
	j.start = func() error {
		// The files are created last, so that a mistake leaves old ones alone.
		if err := watcher.openFiles(func() { report.PrintLine("listening on " + relay.Addr().String()) }); err != nil {
			watcher.closeFiles()
			return err
		}
		if most := relay.Stats().Sessions.Max; most < int64(o.maxSessions) {
			report.Notice("--max-sessions is lowered to %d, which is what the descriptor limit (ulimit -n) allows", most)
		}
		return nil
	}
	j.run = func(ctx context.Context) error {
		j.finishing.Store(true)
		defer report.QueueNotices()()
		defer watcher.closeFiles()
		defer keyTrial.end()
		defer relay.Close()
		return relay.Serve(ctx)
	}
	o.sharing.watch(j, true)
	return o.reports.supervise(j)
}

func (o *udpOptions) relayConfig(operands []string) (c udp.Config, keyTrial *trial, err error) {
	const example = "as in: throttle udp --listen 5353 --to 127.0.0.1:53 --rate 100/s"
	switch {
	case len(operands) > 0:
		return c, nil, cli.Usagef("udp takes only flags, and %q is none", operands[0]).Hint("name the addresses, " + example)
	case o.listen == "":
		return c, nil, cli.Usagef("no --listen address given").Hint("say where clients send, " + example)
	case o.to == "":
		return c, nil, cli.Usagef("no --to address given").Hint("say where the server is, " + example)
	}
	c = udp.Config{Idle: o.idle, MaxSessions: o.maxSessions, NoOffload: o.noOffload}
	if c.Listen, err = udpAddr("listen", o.listen); err != nil {
		return c, nil, err
	}
	if c.To, err = udpAddr("to", o.to); err != nil {
		return c, nil, err
	}
	if err := o.checkRequestFlags(); err != nil {
		return c, nil, err
	}
	if len(o.limits.config.Limits) == 0 && len(o.replyRates) > 0 {
		o.limits.config.Limits = []shaper.Limit{shaper.Unlimited()}
	}
	if c.Requests, keyTrial, err = o.datagramRules(); err != nil {
		return c, nil, err
	}
	c.Replies.Overhead = o.overhead
	if len(o.replyRates) == 0 {
		return c, keyTrial, nil
	}
	// Replies wait and are dropped as requests are. What is about --rate, or
	// about a request's payload, does not carry over.
	c.Replies.Config = o.limits.config
	c.Replies.Limits, c.Replies.Total, c.Replies.Algorithm, c.Replies.Burst = o.replyRates, nil, 0, shaper.Cost{}
	c.Replies.Sharing = shaper.Sharing{}
	if keyTrial == nil {
		c.Replies.Key = c.Requests.Key
	}
	return c, keyTrial, checkLimits(c.Replies.Config)
}

// checkRequestFlags refuses what shapes only requests, if only replies are limited.
func (o *udpOptions) checkRequestFlags() error {
	switch {
	case len(o.limits.config.Limits) > 0 || len(o.replyRates) == 0:
	case o.Given("algorithm") || o.Given("burst"):
		return cli.Usagef("--algorithm and --burst mean nothing without --rate").Hint("for replies, write them in the limit: --reply-rate 1000/s,token,burst=50")
	case len(o.limits.config.Total) > 0:
	case o.Given("pass"):
		return cli.Usagef("--pass means nothing without --rate").Hint("it exempts requests, and never replies")
	case slices.ContainsFunc(o.selectors.keys, isPayloadKey):
		return cli.Usagef("a --key from the payload means nothing without --rate").Hint("replies are keyed by ip, flow or prefix:24,48")
	}
	return nil
}

func isPayloadKey(key string) bool {
	_, err := udp.ParseKey(key)
	return errors.Is(err, udp.ErrUnknownKey)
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
