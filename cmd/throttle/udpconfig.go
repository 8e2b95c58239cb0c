package main

import (
	"slices"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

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
	case o.limitsReplies() && len(o.limits.config.Limits) == 0:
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
	}
	c = udp.Config{Idle: o.idle, MaxSessions: o.maxSessions, NoOffload: o.noOffload}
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
