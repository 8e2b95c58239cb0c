package capture

import (
	"encoding/binary"
	"math"
	"net/netip"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

const (
	ipv4HeaderSize = 20
	ipv6HeaderSize = 40
	udpHeaderSize  = 8
	maxIPv4Payload = math.MaxUint16 - ipv4HeaderSize - udpHeaderSize
	hopLimit       = 64
)

// An encoder wraps payloads in the IP and UDP headers that a socket hides.
type encoder struct {
	buffer   gopacket.SerializeBuffer
	ipv4     layers.IPv4
	ipv6     layers.IPv6
	udp      layers.UDP
	from, to [16]byte
}

type networkLayer interface {
	gopacket.NetworkLayer
	gopacket.SerializableLayer
}

func newEncoder() *encoder {
	return &encoder{
		buffer: gopacket.NewSerializeBuffer(),
		ipv4:   layers.IPv4{Version: 4, TTL: hopLimit, Protocol: layers.IPProtocolUDP},
		ipv6:   layers.IPv6{Version: 6, HopLimit: hopLimit, NextHeader: layers.IPProtocolUDP},
	}
}

// encode returns a raw IP packet, which is valid until the next call.
func (e *encoder) encode(from, to netip.AddrPort, payload []byte) ([]byte, error) {
	network := e.network(from.Addr().Unmap(), to.Addr().Unmap(), len(payload))
	e.udp.SrcPort, e.udp.DstPort = layers.UDPPort(from.Port()), layers.UDPPort(to.Port())
	if err := e.udp.SetNetworkLayerForChecksum(network); err != nil {
		return nil, err
	}
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if err := gopacket.SerializeLayers(e.buffer, options, network, &e.udp, gopacket.Payload(payload)); err != nil {
		return nil, err
	}
	packet := e.buffer.Bytes()
	if e.udp.Checksum == 0 {
		// Zero on the wire means "no checksum", so RFC 768 spells a computed
		// zero as all ones. gopacket does not.
		binary.BigEndian.PutUint16(packet[len(packet)-len(payload)-2:], math.MaxUint16)
	}
	return packet, nil
}

// network picks IPv4 where it can carry the datagram. Otherwise IPv4 addresses
// appear in their mapped form.
func (e *encoder) network(from, to netip.Addr, size int) networkLayer {
	e.from, e.to = from.As16(), to.As16()
	if from.Is4() && to.Is4() && size <= maxIPv4Payload {
		e.ipv4.SrcIP, e.ipv4.DstIP = e.from[12:], e.to[12:]
		return &e.ipv4
	}
	e.ipv6.SrcIP, e.ipv6.DstIP = e.from[:], e.to[:]
	return &e.ipv6
}
