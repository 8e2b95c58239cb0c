package main

import (
	"errors"
	"sync"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

// datagramRules turns the flags into the rules for datagrams, live or captured.
// The trial is that of a key found in the payload, and nil for any other.
func (o *options) datagramRules() (rules udp.Rules, payloadKey *trial, err error) {
	rules = udp.Rules{Config: o.shaping, Overhead: o.overhead}
	if o.overhead > udp.MaxOverhead {
		return rules, nil, usagef("--overhead %d is more than a datagram can hold", o.overhead).hint("the IPv4 and UDP headers take 28")
	}
	if rules.Key, payloadKey, err = o.datagramKey(); err != nil {
		return rules, nil, err
	}
	if rules.Pass, err = matcher("pass", o.pass); err != nil {
		return rules, nil, err
	}
	if err := o.checkSeparator(); err != nil {
		return rules, nil, err
	}
	if len(rules.Limits) == 0 && len(o.replyRates) > 0 {
		rules.Limits = []shaper.Limit{shaper.Unlimited()}
	}
	return rules, payloadKey, o.checkLimits(rules.Config)
}

func (o *options) datagramKey() (udp.Key, *trial, error) {
	if o.key == "" {
		return nil, nil, nil
	}
	switch key, err := udp.ParseKey(o.key); {
	case err == nil:
		return key, nil, nil
	case !errors.Is(err, udp.ErrUnknownKey):
		return nil, nil, usagef("--key: %w", err)
	}
	find, t, err := o.keySelector()
	if err != nil {
		return nil, nil, usage(err).hint("for a key from the addresses, use ip, flow or prefix:24,48")
	}
	return udp.ByPayload(find), t, nil
}

// noteDatagram tells the notices of a drop. The key may be nil.
func (n *dropNotices) noteDatagram(key udp.Key, d udp.Datagram, why shaper.Reason) {
	if n.note(why) && key != nil {
		scratch := keyScratch.Get().(*udp.KeyScratch)
		n.noteKey(key(scratch[:0], d))
		keyScratch.Put(scratch)
	}
}

var keyScratch = sync.Pool{New: func() any { return new(udp.KeyScratch) }}

// udpAddr reads the address that a flag gives.
func udpAddr(flag, text string) (udp.Addr, error) {
	addr, err := udp.ParseAddr(text)
	switch {
	case err != nil:
		return addr, usagef("--%s: %w", flag, err)
	case addr.Port == 0 && flag != "listen":
		return addr, usagef("--%s needs a port other than 0", flag)
	}
	return addr, nil
}
