package capture

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

// Each strip method removes one header, and all others down to IP. It returns
// the IP packet and contentIP, or says why there is none: contentOther if the
// frame is known to hold no UDP, and contentUnopened if it might.

// EtherTypes that gopacket has no name for.
const (
	etherTypeOlderQinQ = 0x9100
	etherTypeRARP      = 0x8035
	etherTypeWakeOnLAN = 0x0842
	etherTypePause     = 0x8808
	etherTypeLACP      = 0x8809
	etherTypePTP       = 0x88f7
)

// withoutIP lists the EtherTypes of ordinary networks that never carry IP.
var withoutIP = []layers.EthernetType{
	layers.EthernetTypeARP, layers.EthernetTypeLinkLayerDiscovery, layers.EthernetTypeEAPOL,
	layers.EthernetTypePPPoEDiscovery, layers.EthernetTypeEthernetCTP,
	etherTypeRARP, etherTypeWakeOnLAN, etherTypePause, etherTypeLACP, etherTypePTP,
}

// maxHeaders bounds stacked VLAN tags, MPLS labels and the like, which a damaged
// frame can repeat without end.
const maxHeaders = 32

func (d *decoder) stripLink(link linkType, data []byte) ([]byte, content) {
	const sllSize, sll2Size = 16, 20
	d.headers = 0
	switch link {
	case linkRaw, linkIPv4, linkIPv6, linkRawLinux, linkRawOpenBSD:
		return data, contentIP
	case linkEthernet:
		if d.ethernet.DecodeFromBytes(data, noFeedback) == nil {
			return d.stripByEtherType(d.ethernet.EthernetType, d.ethernet.Payload)
		}
	case linkNull, linkLoop:
		return d.stripLoopback(data)
	case linkSLL: // gopacket's decoder panics on a long address
		if len(data) >= sllSize {
			return d.stripByEtherType(etherTypeAt(data[sllSize-2:]), data[sllSize:])
		}
	case linkSLL2: // and it has none for this
		if len(data) >= sll2Size {
			return d.stripByEtherType(etherTypeAt(data), data[sll2Size:])
		}
	case linkPPP, linkPPPSerial:
		return stripPPP(data)
	case linkPPPoE:
		return stripPPPoE(data)
	case linkMPLS:
		return stripMPLS(data)
	case linkWiFi:
		if len(data) > 0 { // gopacket always cuts off a checksum, which this link type may lack
			return d.stripWiFi(slices.Concat(data, make([]byte, 4)))
		}
	case linkRadiotap:
		// gopacket removes a driver's padding in place, so it gets a copy.
		if radio, ok := firstLayer[*layers.RadioTap](layers.LayerTypeRadioTap, bytes.Clone(data)); ok {
			return d.stripWiFi(radio.Payload)
		}
	}
	return nil, contentUnopened
}

func etherTypeAt(data []byte) layers.EthernetType {
	return layers.EthernetType(binary.BigEndian.Uint16(data))
}

func (d *decoder) stripByEtherType(kind layers.EthernetType, data []byte) ([]byte, content) {
	const firstEtherType = 0x0600 // a smaller number is a length, and LLC follows
	if d.headers++; d.headers > maxHeaders {
		return nil, contentUnopened
	}
	switch kind {
	case layers.EthernetTypeIPv4, layers.EthernetTypeIPv6:
		return data, contentIP
	case layers.EthernetTypeDot1Q, layers.EthernetTypeQinQ, etherTypeOlderQinQ:
		if d.vlan.DecodeFromBytes(data, noFeedback) == nil {
			return d.stripByEtherType(d.vlan.Type, d.vlan.Payload)
		}
	case layers.EthernetTypePPPoESession:
		return stripPPPoE(data)
	case layers.EthernetTypePPP:
		return stripPPP(data)
	case layers.EthernetTypeMPLSUnicast, layers.EthernetTypeMPLSMulticast:
		return stripMPLS(data)
	}
	switch {
	case kind < firstEtherType:
		return d.stripLLC(data)
	case slices.Contains(withoutIP, kind):
		return nil, contentOther
	}
	return nil, contentUnopened
}

// stripLoopback reads four bytes in the byte order of the host that captured
// them. They are an address family or, on some systems, an EtherType.
func (d *decoder) stripLoopback(data []byte) ([]byte, content) {
	const headerSize, windowsIPv6 = 4, 23
	if d.loopback.DecodeFromBytes(data, noFeedback) == nil {
		kind := d.loopback.Family.LayerType()
		if kind == layers.LayerTypeIPv4 || kind == layers.LayerTypeIPv6 || d.loopback.Family == windowsIPv6 {
			return d.loopback.Payload, contentIP
		}
	} else if len(data) >= headerSize {
		kind := cmp.Or(bigEndian.Uint16(data[2:]), littleEndian.Uint16(data))
		return d.stripByEtherType(layers.EthernetType(kind), data[headerSize:])
	}
	return nil, contentUnopened
}

func (d *decoder) stripLLC(data []byte) ([]byte, content) {
	if d.llc.DecodeFromBytes(data, noFeedback) != nil {
		return nil, contentUnopened
	}
	if d.llc.NextLayerType() != layers.LayerTypeSNAP { // spanning tree, IS-IS and the like
		return nil, contentOther
	}
	if d.snap.DecodeFromBytes(d.llc.Payload, noFeedback) != nil {
		return nil, contentUnopened
	}
	if code := d.snap.OrganizationalCode; code[0] != 0 || code[1] != 0 || code[2] != 0 && code[2] != 0xf8 {
		return nil, contentOther // a vendor's protocol; only RFC 1042 and 802.1H give an EtherType
	}
	return d.stripByEtherType(d.snap.Type, d.snap.Payload)
}

func (d *decoder) stripWiFi(data []byte) ([]byte, content) {
	const noDataBit = 0x10 // of the type: a data frame that has no body
	if len(data) > 0 {
		if kind := layers.Dot11Type(data[0] >> 2); kind.MainType() != layers.Dot11TypeData || kind&noDataBit != 0 {
			return nil, contentOther
		}
	}
	frame, ok := firstLayer[*layers.Dot11](layers.LayerTypeDot11, data)
	if !ok || frame.Flags.WEP() || frame.Flags.MF() || frame.FragmentNumber > 0 { // encrypted, or in pieces
		return nil, contentUnopened
	}
	if ip, kind := d.stripLLC(frame.Payload); d.llc.NextLayerType() == layers.LayerTypeSNAP {
		return ip, kind
	}
	return nil, contentUnopened // several packets in one frame, or a mesh header
}

// stripPPPoE skips the header itself, as gopacket's decoder fails on a snapped frame.
func stripPPPoE(data []byte) ([]byte, content) {
	const headerSize = 6
	switch {
	case len(data) < headerSize:
		return nil, contentUnopened
	case layers.PPPoECode(data[1]) != layers.PPPoECodeSession:
		return nil, contentOther
	}
	return stripPPP(data[headerSize:])
}

func stripPPP(data []byte) ([]byte, content) {
	const firstControlProtocol = 0x8000 // RFC 1661, section 2
	ppp, ok := firstLayer[*layers.PPP](layers.LayerTypePPP, data)
	switch {
	case !ok:
	case ppp.PPPType == layers.PPPTypeIPv4 || ppp.PPPType == layers.PPPTypeIPv6:
		return ppp.Payload, contentIP
	case ppp.PPPType == layers.PPPTypeMPLSUnicast || ppp.PPPType == layers.PPPTypeMPLSMulticast:
		return stripMPLS(ppp.Payload)
	case ppp.PPPType >= firstControlProtocol:
		return nil, contentOther
	}
	return nil, contentUnopened
}

// stripMPLS takes what follows the last label for IP, as MPLS does not name it.
// Anything else then fails to decode, and counts as unopened.
func stripMPLS(data []byte) ([]byte, content) {
	for range maxHeaders {
		label, ok := firstLayer[*layers.MPLS](layers.LayerTypeMPLS, data)
		if !ok {
			break
		}
		if data = label.Payload; label.StackBottom {
			return data, contentIP
		}
	}
	return nil, contentUnopened
}

// firstLayer decodes one header. It allocates, but survives the panics of
// gopacket's decoders on short data, and reaches those that are not exported.
func firstLayer[L gopacket.Layer](kind gopacket.LayerType, data []byte) (layer L, ok bool) {
	packet := gopacket.NewPacket(slices.Clip(data), kind, gopacket.DecodeOptions{Lazy: true, NoCopy: true})
	layer, ok = packet.Layer(kind).(L)
	return layer, ok
}
