package main

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"syscall"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

var udpCommand = command{
	name:     "udp",
	kind:     inUDP,
	operands: "--listen ADDR --to ADDR --rate LIMIT [flags]",
	summary:  "relay UDP datagrams at a rate",
	about: `Relay datagrams from clients to a server, and the replies back, each client
through a socket of its own. What is over the limit is dropped, or waits first
if there is a --queue or a --max-delay. Runs until SIGINT or SIGTERM.`,
	examples: `  throttle udp --listen 5353 --to 53 --rate 50/s --key ip --total 5000/s
  throttle udp --listen 5002 --to 5001 --rate 20Mbit/s --queue 100
  throttle udp --listen :4433 --to 8443 --rate 8Mbit/s --reply-rate 50Mbit/s --drop=codel
  throttle udp --listen 8125 --to 8126 --rate 100/s --key 'regex:^[^:]+'
  throttle udp --listen 5514 --to 514 --rate 200/s --pass '^<[0-2]>' --dropped rest.pcap`,
	run: runUDP,
}

func runUDP(o *options, operands []string) error {
	release, err := o.share()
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

	j := &job{noun: "datagram", shaper: relay.Shaper(udp.Request), drops: watcher.drops}
	j.more = func(t *totals) {
		stats := relay.Stats()
		t.Replies, t.Sessions, t.KernelOverflows = new(accountOf(stats.Replies.Stats)), &stats.Sessions.Open, &stats.Requests.KernelOverflows
		t.SessionsOpened, t.SessionsEvicted, t.Replies.KernelOverflows = &stats.Sessions.Opened, &stats.Sessions.Evicted, &stats.Replies.KernelOverflows
	}
	j.start = func() error {
		// The files are created last, so that a mistake leaves old ones alone.
		if err := watcher.openFiles(func() { printLine("listening on " + relay.Addr().String()) }); err != nil {
			watcher.closeFiles()
			return err
		}
		if most := relay.Stats().Sessions.Max; most < int64(o.maxSessions) {
			notice("--max-sessions is lowered to %d, which is what the descriptor limit (ulimit -n) allows", most)
		}
		return nil
	}
	j.run = func(ctx context.Context) error {
		j.finishing.Store(true)
		defer queueNotices()()
		defer watcher.closeFiles()
		defer keyTrial.end()
		defer relay.Close()
		return relay.Serve(ctx)
	}
	return o.supervise(j)
}

func (o *options) relayConfig(operands []string) (c udp.Config, keyTrial *trial, err error) {
	const example = "as in: throttle udp --listen 5353 --to 127.0.0.1:53 --rate 100/s"
	switch {
	case len(operands) > 0:
		return c, nil, usagef("udp takes only flags, and %q is none", operands[0]).hint("name the addresses, " + example)
	case o.listen == "":
		return c, nil, usagef("no --listen address given").hint("say where clients send, " + example)
	case o.to == "":
		return c, nil, usagef("no --to address given").hint("say where the server is, " + example)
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
	if c.Requests, keyTrial, err = o.datagramRules(); err != nil {
		return c, nil, err
	}
	c.Replies.Overhead = o.overhead
	if len(o.replyRates) == 0 {
		return c, keyTrial, nil
	}
	// Replies wait and are dropped as requests are. What is about --rate, or
	// about a request's payload, does not carry over.
	c.Replies.Config = o.shaping
	c.Replies.Limits, c.Replies.Total, c.Replies.Algorithm, c.Replies.Burst = o.replyRates, nil, 0, shaper.Cost{}
	c.Replies.Sharing = shaper.Sharing{}
	if keyTrial == nil {
		c.Replies.Key = c.Requests.Key
	}
	return c, keyTrial, o.checkLimits(c.Replies.Config)
}

// checkRequestFlags refuses what shapes only requests, if only replies are limited.
func (o *options) checkRequestFlags() error {
	switch _, keyErr := udp.ParseKey(o.key); {
	case len(o.shaping.Limits) > 0 || len(o.replyRates) == 0:
	case o.given("algorithm") || o.given("burst"):
		return usagef("--algorithm and --burst mean nothing without --rate").hint("for replies, write them in the limit: --reply-rate 1000/s,token,burst=50")
	case len(o.shaping.Total) > 0:
	case o.given("pass"):
		return usagef("--pass means nothing without --rate").hint("it exempts requests, and never replies")
	case o.key != "" && errors.Is(keyErr, udp.ErrUnknownKey):
		return usagef("a --key from the payload means nothing without --rate").hint("replies are keyed by ip, flow or prefix:24,48")
	}
	return nil
}

func explainListenError(err error) error {
	switch {
	case errors.Is(err, udp.ErrLoop):
		return usage(err).hint("give --to the server's address, and --listen another port")
	case errors.Is(err, syscall.EADDRINUSE):
		return failed(err).hint("stop the program that has the port (ss -ulpn shows it), or choose another")
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return failed(err).hint("--listen takes an address of this machine, or :PORT for all of them")
	case errors.Is(err, fs.ErrPermission):
		return failed(err).hint("listening on a port below 1024 takes CAP_NET_BIND_SERVICE or root")
	case errors.As(err, new(*net.DNSError)):
		return failed(err).hint("check the name, or give an IP address")
	}
	return err
}
