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
	contentOther content = iota
	contentUnknownLink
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
	ethernet  layers.Ethernet
	vlan      layers.Dot1Q
	loopback  layers.Loopback
	ipv4      layers.IPv4
	ipv6      layers.IPv6
	extension layers.IPv6ExtensionSkipper
	udp       layers.UDP
}

var quietly = gopacket.NilDecodeFeedback

// frame fills in p if f carries a datagram or a fragment of one.
func (d *decoder) frame(f *Frame, p *packet) content {
	data, known := d.stripLink(f.Interface.Link, f.Data)
	switch {
	case !known:
		return contentUnknownLink
	case !d.ip(data, p):
		return contentOther
	case p.moreFragments || p.offset > 0:
		return contentFragment
	}
	return contentDatagram
}

// stripLink returns the IP packet in a frame, or nil if it has none.
func (d *decoder) stripLink(link LinkType, data []byte) (ip []byte, known bool) {
	switch link {
	case LinkRaw, LinkIPv4, LinkIPv6, linkRawLinux, linkRawOpenBSD:
		ip = data
	case LinkEthernet:
		if d.ethernet.DecodeFromBytes(data, quietly) == nil {
			ip = d.stripVLANs(d.ethernet.EthernetType, d.ethernet.Payload)
		}
	case LinkNull, LinkLoop:
		if d.loopback.DecodeFromBytes(data, quietly) == nil && isIPFamily(d.loopback.Family) {
			ip = d.loopback.Payload
		}
	case LinkSLL: // gopacket's decoder panics on a long address
		if len(data) >= 16 {
			ip = d.stripVLANs(layers.EthernetType(binary.BigEndian.Uint16(data[14:])), data[16:])
		}
	case LinkSLL2: // and it has none for this
		if len(data) >= 20 {
			ip = d.stripVLANs(layers.EthernetType(binary.BigEndian.Uint16(data)), data[20:])
		}
	default:
		return nil, false
	}
	return ip, true
}

func isIPFamily(family layers.ProtocolFamily) bool {
	const windowsIPv6 = 23
	kind := family.LayerType()
	return kind == layers.LayerTypeIPv4 || kind == layers.LayerTypeIPv6 || family == windowsIPv6
}

func (d *decoder) stripVLANs(kind layers.EthernetType, data []byte) []byte {
	const olderQinQ = 0x9100
	for {
		switch kind {
		case layers.EthernetTypeIPv4, layers.EthernetTypeIPv6:
			return data
		case layers.EthernetTypeDot1Q, layers.EthernetTypeQinQ, olderQinQ:
			if d.vlan.DecodeFromBytes(data, quietly) != nil {
				return nil
			}
			kind, data = d.vlan.Type, d.vlan.Payload
		default:
			return nil
		}
	}
}

func (d *decoder) ip(data []byte, p *packet) (isUDP bool) {
	if len(data) == 0 {
		return false
	}
	version := data[0] >> 4
	return version == 4 && d.version4(data, p) || version == 6 && d.version6(data, p)
}

func (d *decoder) version4(data []byte, p *packet) (isUDP bool) {
	ip := &d.ipv4
	if ip.DecodeFromBytes(data, quietly) != nil || ip.Protocol != layers.IPProtocolUDP {
		return false
	}
	p.from, p.to = netip.AddrFrom4([4]byte(ip.SrcIP)), netip.AddrFrom4([4]byte(ip.DstIP))
	p.body, p.size = ip.Payload, int(ip.Length)-len(ip.Contents)
	p.id, p.offset, p.moreFragments = uint32(ip.Id), int(ip.FragOffset)*8, ip.Flags&layers.IPv4MoreFragments != 0
	return true
}

func (d *decoder) version6(data []byte, p *packet) (isUDP bool) {
	const fragmentHeaderSize = 8
	ip := &d.ipv6
	if ip.DecodeFromBytes(data, quietly) != nil {
		return false
	}
	*p = packet{from: netip.AddrFrom16([16]byte(ip.SrcIP)), to: netip.AddrFrom16([16]byte(ip.DstIP)), size: int(ip.Length)}
	p.body = data[ipv6HeaderSize:min(len(data), ipv6HeaderSize+p.size)]
	for next := ip.NextHeader; next != layers.IPProtocolUDP; {
		switch next {
		case layers.IPProtocolIPv6HopByHop, layers.IPProtocolIPv6Routing, layers.IPProtocolIPv6Destination:
			if d.extension.DecodeFromBytes(p.body, quietly) != nil {
				return false
			}
			next, p.body, p.size = d.extension.NextHeader, d.extension.Payload, p.size-len(d.extension.Contents)
		case layers.IPProtocolIPv6Fragment:
			if len(p.body) < fragmentHeaderSize || layers.IPProtocol(p.body[0]) != layers.IPProtocolUDP {
				return false
			}
			place := binary.BigEndian.Uint16(p.body[2:])
			p.id, p.offset, p.moreFragments = binary.BigEndian.Uint32(p.body[4:]), int(place&^7), place&1 != 0
			next, p.body, p.size = layers.IPProtocolUDP, p.body[fragmentHeaderSize:], p.size-fragmentHeaderSize
		default:
			return false
		}
	}
	return true
}

// datagram reads the UDP header of a whole packet.
func (d *decoder) datagram(p *packet, into *Datagram) (ok bool) {
	if d.udp.DecodeFromBytes(p.body, quietly) != nil {
		return false
	}
	into.From = netip.AddrPortFrom(p.from, uint16(d.udp.SrcPort))
	into.To = netip.AddrPortFrom(p.to, uint16(d.udp.DstPort))
	into.Payload, into.Size = d.udp.Payload, int(d.udp.Length)-udpHeaderSize
	if d.udp.Length == 0 { // left for the network card to fill in
		into.Size = p.size - udpHeaderSize
	}
	return true
}
