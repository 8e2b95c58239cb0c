package udp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// An Addr is a port on a host that may be given by name.
type Addr struct {
	Host string // empty for every interface or, as a destination, this machine
	Port uint16
}

// ParseAddr reads "HOST:PORT", "[IPV6]:PORT", ":PORT", or a bare port, which
// is on 127.0.0.1.
func ParseAddr(text string) (Addr, error) {
	hostPort := strings.TrimPrefix(strings.TrimSpace(text), "udp://")
	if _, err := strconv.Atoi(hostPort); err == nil {
		hostPort = "127.0.0.1:" + hostPort
	}
	host, service, err := net.SplitHostPort(hostPort)
	if err != nil || service == "" {
		return Addr{}, fmt.Errorf("%q is not an address and a port, such as 5353, 127.0.0.1:5353 or [::1]:5353", text)
	}
	port, err := net.LookupPort("udp", service)
	if err != nil {
		return Addr{}, fmt.Errorf("%q has no valid port: use a number up to 65535", text)
	}
	return Addr{host, uint16(port)}, nil
}

func (a Addr) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

// A Resolver looks up names, as a [net.Resolver] does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

func (a Addr) isName() bool {
	_, err := netip.ParseAddr(a.Host)
	return err != nil && a.Host != ""
}

// lookUp returns at least one address, IPv4 first as in package net. For an
// empty host that address has no IP.
func (a Addr) lookUp(ctx context.Context, resolver Resolver) ([]netip.AddrPort, error) {
	if !a.isName() {
		ip, _ := netip.ParseAddr(a.Host)
		return []netip.AddrPort{netip.AddrPortFrom(ip.Unmap(), a.Port)}, nil
	}
	ips, err := resolver.LookupNetIP(ctx, "ip", a.Host)
	if err == nil && len(ips) == 0 {
		err = errors.New("it has no address")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot resolve %q: %w", a.Host, err)
	}
	var v4, v6 []netip.AddrPort
	for _, ip := range ips {
		if ip = ip.Unmap(); ip.Is4() {
			v4 = append(v4, netip.AddrPortFrom(ip, a.Port))
		} else {
			v6 = append(v6, netip.AddrPortFrom(ip, a.Port))
		}
	}
	return append(v4, v6...), nil
}
