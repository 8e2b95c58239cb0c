//go:build !portable

package socket

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A header is the kernel's struct mmsghdr.
type header struct {
	unix.Msghdr
	length uint32
}

// A sockaddr holds an address of either family. An IPv6 socket takes both.
type sockaddr unix.RawSockaddrInet6

func (s *sockaddr) inet4() *unix.RawSockaddrInet4 { return (*unix.RawSockaddrInet4)(unsafe.Pointer(s)) }
func (s *sockaddr) port() []byte                  { return (*[2]byte)(unsafe.Pointer(&s.Port))[:] }

func (s *sockaddr) get() netip.AddrPort {
	port := binary.BigEndian.Uint16(s.port())
	if s.Family == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4(s.inet4().Addr), port)
	}
	addr := netip.AddrFrom16(s.Addr).Unmap()
	if s.Scope_id != 0 {
		addr = addr.WithZone(strconv.Itoa(int(s.Scope_id)))
	}
	return netip.AddrPortFrom(addr, port)
}

func (s *sockaddr) set(addr netip.AddrPort) (size uint32) {
	if ip := addr.Addr(); ip.Is4() {
		*s.inet4(), size = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: ip.As4()}, unix.SizeofSockaddrInet4
	} else {
		*s, size = sockaddr{Family: unix.AF_INET6, Addr: ip.As16(), Scope_id: scope(ip.Zone())}, unix.SizeofSockaddrInet6
	}
	binary.BigEndian.PutUint16(s.port(), addr.Port())
	return size
}

// A control has room for a segment size and the packet info of both families.
type control struct {
	_     [0]unix.Cmsghdr // for its alignment
	bytes [96]byte
}

// appendControl adds a control message to those that h has in c.
func appendControl[T any](h *header, c *control, level, kind int32, value T) {
	used, size := int(h.Controllen), int(unsafe.Sizeof(value))
	head := (*unix.Cmsghdr)(unsafe.Pointer(&c.bytes[used]))
	head.Level, head.Type = level, kind
	head.SetLen(unix.CmsgLen(size))
	*(*T)(unsafe.Pointer(&c.bytes[used+unix.CmsgLen(0)])) = value
	h.Control = &c.bytes[0]
	h.SetControllen(used + unix.CmsgSpace(size))
}

// appendSource has a datagram leave from the given address.
func appendSource(h *header, c *control, source netip.Addr) {
	if source.Is4() {
		appendControl(h, c, unix.IPPROTO_IP, unix.IP_PKTINFO, unix.Inet4Pktinfo{Spec_dst: source.As4()})
	} else {
		appendControl(h, c, unix.IPPROTO_IPV6, unix.IPV6_PKTINFO, unix.Inet6Pktinfo{Addr: source.As16(), Ifindex: scope(source.Zone())})
	}
}

// parseControl returns the size of the datagrams that the kernel has joined, if
// it has, and the address to answer from, which is bound unless it says otherwise.
func parseControl(rest []byte, bound netip.Addr) (segment int, local netip.Addr) {
	local = bound
	for len(rest) >= unix.SizeofCmsghdr {
		head, data, next, err := unix.ParseOneSocketControlMessage(rest)
		if err != nil || len(data) == 0 {
			break
		}
		rest = next
		switch value := unsafe.Pointer(&data[0]); {
		case head.Level == unix.IPPROTO_UDP && head.Type == unix.UDP_GRO:
			segment = int(*(*int32)(value))
		case head.Level == unix.IPPROTO_IP && head.Type == unix.IP_PKTINFO:
			// Unlike Addr, Spec_dst is one of ours even for a broadcast.
			local = netip.AddrFrom4((*unix.Inet4Pktinfo)(value).Spec_dst)
		case head.Level == unix.IPPROTO_IPV6 && head.Type == unix.IPV6_PKTINFO:
			info := (*unix.Inet6Pktinfo)(value)
			if addr := netip.AddrFrom16(info.Addr); !addr.Is4In6() && !addr.IsMulticast() {
				local = onInterface(addr, int(info.Ifindex))
			}
		}
	}
	return segment, local
}
