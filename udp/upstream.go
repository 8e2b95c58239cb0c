package udp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"
)

// ErrLoop means that the upstream address is the relay's own.
var ErrLoop = errors.New("the relay would send to itself")

// An upstream is the server's current address.
type upstream struct {
	name     Addr
	resolver Resolver
	listener netip.AddrPort
	current  atomic.Pointer[netip.AddrPort]
}

func (u *upstream) addr() netip.AddrPort { return *u.current.Load() }

// Resolve returns the address that a relay would send to, given a as [Config.To].
func (a Addr) Resolve(ctx context.Context) (netip.AddrPort, error) {
	u := upstream{name: a, resolver: net.DefaultResolver}
	if err := u.resolve(ctx); err != nil {
		return netip.AddrPort{}, err
	}
	return u.addr(), nil
}

// resolve keeps the current address for as long as the name has it, so that
// answers in rotation move no session. On an error nothing changes.
func (u *upstream) resolve(ctx context.Context) error {
	addrs, err := u.name.lookUp(ctx, u.resolver)
	if current := u.current.Load(); err != nil || current != nil && slices.Contains(addrs, *current) {
		return err
	}
	var first error
	for _, addr := range addrs {
		addr, err := u.probe(addr)
		if err == nil {
			u.current.Store(&addr)
			return nil
		}
		first = cmp.Or(first, err)
	}
	return first
}

// probe checks that addr has a route and is not our own, and returns it with
// "this machine" spelt as a loopback address. It sends nothing.
func (u *upstream) probe(addr netip.AddrPort) (netip.AddrPort, error) {
	switch addr.Addr() {
	case netip.Addr{}, netip.IPv4Unspecified():
		addr = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), addr.Port())
	case netip.IPv6Unspecified():
		addr = netip.AddrPortFrom(netip.IPv6Loopback(), addr.Port())
	}
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return addr, fmt.Errorf("cannot reach %s: %w", addr, rootCause(err))
	}
	conn.Close()
	if hears(u.listener, addr) {
		return addr, fmt.Errorf("%w: it listens on %s and sends to %s", ErrLoop, u.listener, addr)
	}
	return addr, nil
}

// hears reports whether a socket bound to listener would get what is sent to addr.
func hears(listener, addr netip.AddrPort) bool {
	bound, ip := listener.Addr().WithZone(""), addr.Addr().WithZone("")
	switch {
	case listener.Port() != addr.Port():
		return false
	case !bound.IsUnspecified():
		return bound == ip
	case bound.Is4() && ip.Is6():
		return false
	}
	ours, _ := net.InterfaceAddrs() // without them, loopback is still caught
	return ip.IsLoopback() || ip.IsMulticast() || slices.ContainsFunc(ours, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(ip.AsSlice())
	})
}

// follow resolves the name again and again until ctx ends. It tells of each
// move, and of the first of a run of failures.
func (u *upstream) follow(ctx context.Context, interval time.Duration, notify func(error)) {
	if !u.name.isName() {
		return
	}
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		before := u.addr()
		err := u.resolve(ctx)
		switch {
		case err != nil && !failing && ctx.Err() == nil:
			notify(fmt.Errorf("still sending to %s: %w", before, err))
		case u.addr() != before:
			notify(fmt.Errorf("%s has moved from %s to %s", u.name, before, u.addr()))
		}
		failing = err != nil
	}
}

// rootCause strips the operations and addresses that package net wraps around an error.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
