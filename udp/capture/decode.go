package capture

import (
	"encoding/binary"
	"net/netip"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

// content is what a frame turns out to carry.
type content uint8

const (
	contentOther    content = iota // certainly no UDP
	contentUnopened                // unknown, encrypted, tunnelled or damaged: it may hide UDP
	contentIP                      // an IP packet, yet to be decoded
	contentFragment
	contentDatagram
)

// A packet is an IP packet that carries UDP, whole or in part.
type packet struct {
	from, to netip.Addr
	body     []byte // as much as was captured
	size     int    // of the body on the wire

	id            uint32 // shared by the fragments of one datagram
	offset        int
	moreFragments bool
}

// A decoder finds the UDP in frames. It allocates nothing for ordinary ones.
type decoder struct {
	headers   int // stripped from the current frame
	ethernet  layers.Ethernet
	vlan      layers.Dot1Q
	llc       layers.LLC
	snap      layers.SNAP
	loopback  layers.Loopback
	ipv4      layers.IPv4
	ipv6      layers.IPv6
	extension layers.IPv6ExtensionSkipper
	udp       layers.UDP
}

var noFeedback = gopacket.NilDecodeFeedback

// frame fills in p if f carries a datagram or a fragment of one.
func (d *decoder) frame(f *frame, p *packet) content {
	ip, kind := d.stripLink(f.iface.link, f.data)
	switch {
	case kind != contentIP:
		return kind
	case len(ip) == 0:
		return contentUnopened
	case ip[0]>>4 == 4:
		return d.version4(ip, p)
	case ip[0]>>4 == 6:
		return d.version6(ip, p)
	}
	return contentUnopened
}

func (d *decoder) version4(data []byte, p *packet) content {
	ip := &d.ipv4
	if ip.DecodeFromBytes(data, noFeedback) != nil {
		return contentUnopened
	}
	p.from = netip.AddrFrom4([4]byte(ip.SrcIP))
	p.to = netip.AddrFrom4([4]byte(ip.DstIP))
	p.body = ip.Payload
	p.size = int(ip.Length) - len(ip.Contents)
	p.id = uint32(ip.Id)
	p.offset = int(ip.FragOffset) * 8
	p.moreFragments = ip.Flags&layers.IPv4MoreFragments != 0
	return p.content(ip.Protocol)
}

func (d *decoder) version6(data []byte, p *packet) content {
	ip := &d.ipv6
	if ip.DecodeFromBytes(data, noFeedback) != nil {
		return contentUnopened
	}
	*p = packet{from: netip.AddrFrom16([16]byte(ip.SrcIP)), to: netip.AddrFrom16([16]byte(ip.DstIP)), size: int(ip.Length)}
	p.body = data[ipv6HeaderSize:min(len(data), ipv6HeaderSize+p.size)]
	next := ip.NextHeader
	for isIPv6Extension(next) {
		if d.extension.DecodeFromBytes(p.body, noFeedback) != nil {
			return contentUnopened
		}
		next = d.extension.NextHeader
		p.skip(len(d.extension.Contents))
	}
	const fragmentHeaderSize = 8
	if next == layers.IPProtocolIPv6Fragment && len(p.body) >= fragmentHeaderSize {
		next = layers.IPProtocol(p.body[0])
		place := binary.BigEndian.Uint16(p.body[2:])
		p.offset = int(place &^ 7)
		p.moreFragments = place&1 != 0
		p.id = binary.BigEndian.Uint32(p.body[4:])
		p.skip(fragmentHeaderSize)
	}
	return p.content(next)
}

func isIPv6Extension(p layers.IPProtocol) bool {
	return p == layers.IPProtocolIPv6HopByHop || p == layers.IPProtocolIPv6Routing || p == layers.IPProtocolIPv6Destination
}

func (p *packet) skip(headerSize int) {
	p.body = p.body[headerSize:]
	p.size -= headerSize
}

// content says what a packet of the given protocol is.
func (p *packet) content(protocol layers.IPProtocol) content {
	switch protocol {
	case layers.IPProtocolUDP:
		if p.moreFragments || p.offset > 0 {
			return contentFragment
		}
		return contentDatagram
	case layers.IPProtocolIPv4, layers.IPProtocolIPv6, layers.IPProtocolIPIP, layers.IPProtocolEtherIP, layers.IPProtocolMPLSInIP,
		layers.IPProtocolGRE, layers.IPProtocolESP, layers.IPProtocolAH, layers.IPProtocolIPv6Fragment, layers.IPProtocolIPv6Destination:
		return contentUnopened // these wrap another packet
	}
	return contentOther
}

// datagram reads the UDP header of a whole packet.
func (d *decoder) datagram(p *packet, into *Datagram) (ok bool) {
	if d.udp.DecodeFromBytes(p.body, noFeedback) != nil {
		return false
	}
	into.From = netip.AddrPortFrom(p.from, uint16(d.udp.SrcPort))
	into.To = netip.AddrPortFrom(p.to, uint16(d.udp.DstPort))
	into.Payload = d.udp.Payload
	into.Size = int(d.udp.Length) - udpHeaderSize
	if d.udp.Length == 0 { // left for the network card to fill in
		into.Size = p.size - udpHeaderSize
	}
	return true
}
