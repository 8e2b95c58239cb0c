package capture

import "time"

// A Format is a layout of capture file.
type Format int

// The formats. Only pcapng can mix link types.
const (
	Pcap Format = iota
	Pcapng
)

// A linkType says how a frame begins. It is the LINKTYPE number that libpcap
// assigns, of which gopacket's own type holds only eight bits.
type linkType uint16

const (
	linkNull      linkType = 0 // BSD loopback
	linkEthernet  linkType = 1
	linkPPP       linkType = 9
	linkPPPSerial linkType = 50
	linkPPPoE     linkType = 51
	linkRaw       linkType = 101 // IPv4 or IPv6
	linkWiFi      linkType = 105
	linkLoop      linkType = 108 // OpenBSD loopback
	linkSLL       linkType = 113 // Linux "any"
	linkRadiotap  linkType = 127 // Wi-Fi behind a header from the radio
	linkMPLS      linkType = 219
	linkIPv4      linkType = 228
	linkIPv6      linkType = 229
	linkSLL2      linkType = 276

	// Older files give raw IP the number that it has on their own system.
	linkRawLinux   linkType = 12
	linkRawOpenBSD linkType = 14
)

// A captureInterface is where frames were captured.
type captureInterface struct {
	link       linkType
	linkFlags  uint16 // pcap's note of a frame check sequence
	snapLength uint32
	options    []byte            // pcapng's name, filter and the like, little-endian
	previous   *captureInterface // in the file, so that a copy can number them alike
}

// A frame is one record of a capture.
type frame struct {
	time    time.Time // zero if the file gives none
	data    []byte
	length  int // on the wire; more than len(data) if the frame was snapped
	iface   *captureInterface
	options []byte // pcapng's comments and flags, little-endian
}

// orEpoch stands 1970 in for a time that the file does not give.
func orEpoch(t time.Time) time.Time {
	if t.IsZero() {
		return time.Unix(0, 0)
	}
	return t
}
