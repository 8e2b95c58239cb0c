package capture

import (
	"bytes"
	"time"
)

// A Format is a layout of capture file.
type Format int

// The formats. Only pcapng can mix link types.
const (
	Pcap Format = iota
	Pcapng
)

// A LinkType says how a frame begins. It is the LINKTYPE number that libpcap
// assigns, of which gopacket's own type holds only eight bits.
type LinkType uint16

// The common link types. Datagrams are also found in PPP, PPPoE, MPLS and Wi-Fi.
const (
	LinkNull     LinkType = 0 // BSD loopback
	LinkEthernet LinkType = 1
	LinkRaw      LinkType = 101 // IPv4 or IPv6
	LinkLoop     LinkType = 108 // OpenBSD loopback
	LinkSLL      LinkType = 113 // Linux "any"
	LinkIPv4     LinkType = 228
	LinkIPv6     LinkType = 229
	LinkSLL2     LinkType = 276

	linkPPP       LinkType = 9
	linkPPPSerial LinkType = 50
	linkPPPoE     LinkType = 51
	linkWiFi      LinkType = 105
	linkRadiotap  LinkType = 127 // Wi-Fi behind a header from the radio
	linkMPLS      LinkType = 219

	// Older files give raw IP the number that it has on their own system.
	linkRawLinux   LinkType = 12
	linkRawOpenBSD LinkType = 14
)

// An Interface is where frames were captured.
type Interface struct {
	Link LinkType

	linkFlags  uint16 // pcap's note of a frame check sequence
	snapLength uint32
	options    []byte     // pcapng's name, filter and the like, little-endian
	previous   *Interface // in the file, so that a copy can number them alike
}

// A Frame is one record of a capture.
type Frame struct {
	Time      time.Time // zero if the file gives none
	Data      []byte
	Length    int // on the wire; more than len(Data) if the frame was snapped
	Interface *Interface

	options []byte // pcapng's comments and flags, little-endian
}

func (f Frame) clone() Frame {
	f.Data, f.options = bytes.Clone(f.Data), bytes.Clone(f.options)
	return f
}
