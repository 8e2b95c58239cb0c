package socket

import (
	"net"
	"net/netip"
	"strconv"
)

// onInterface gives a link-local IPv6 address the zone of the interface that it
// was reached on. Without one, the kernel refuses it as the source of a reply.
func onInterface(addr netip.Addr, index int) netip.Addr {
	if !addr.IsLinkLocalUnicast() || index == 0 {
		return addr
	}
	return addr.WithZone(strconv.Itoa(index))
}

// scope returns the index of the interface that an IPv6 zone numbers or names.
func scope(zone string) uint32 {
	if zone == "" {
		return 0
	}
	if index, err := strconv.ParseUint(zone, 10, 32); err == nil {
		return uint32(index)
	}
	if link, err := net.InterfaceByName(zone); err == nil {
		return uint32(link.Index)
	}
	return 0
}
