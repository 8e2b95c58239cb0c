package capture

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"
)

var hello6 = ipPacket(client6, server6, "hello")

// withExtensions puts hop-by-hop and destination options before the UDP header.
func withExtensions(packet []byte) []byte {
	header := bytes.Clone(packet[:ipv6HeaderSize])
	copy(header[4:], fields(big, uint16(len(packet)-ipv6HeaderSize+16), byte(0)))
	return slices.Concat(header, []byte{60, 0, 1, 4, 0, 0, 0, 0, 17, 0, 1, 4, 0, 0, 0, 0}, packet[ipv6HeaderSize:])
}

func pppoe(protocol uint16, data []byte) []byte {
	return fields(big, uint16(0x1100), uint16(7), uint16(len(data)+2), protocol, data)
}

func mpls(data []byte) []byte {
	const label, last = 16 << 12, 1 << 8
	return fields(big, uint32(label), uint32(label|last), data)
}

func snap(kind uint16, data []byte) []byte {
	return fields(big, []byte{0xaa, 0xaa, 3, 0, 0, 0}, kind, data)
}

// Types and flags of Wi-Fi frames.
const wifiData, wifiQoSData, wifiBeacon, wifiNull, wifiProtected = 0x0800, 0x8800, 0x8000, 0x4800, 0x40

func wifi(control uint16, body []byte) []byte { return fields(big, control, [22]byte{}, body) }

func radiotap(flags byte, frame []byte) []byte {
	return fields(little, uint16(0), uint16(9), uint32(2), flags, frame)
}

var linkCases = []struct {
	name  string
	link  linkType
	frame []byte
}{
	{"Ethernet with padding", linkEthernet, ethernet(0x0800, slices.Concat(hello, make([]byte, 13)))},
	{"VLAN", linkEthernet, ethernet(0x8100, fields(big, uint16(7), uint16(0x86dd), hello6))},
	{"QinQ", linkEthernet, ethernet(0x88a8, fields(big, uint16(7), uint16(0x8100), uint16(8), uint16(0x0800), hello))},
	{"SLL with a long address", linkSLL, fields(big, uint32(0), uint16(0xfff0), [8]byte{}, uint16(0x0800), hello)},
	{"SLL2", linkSLL2, fields(big, uint16(0x86dd), [18]byte{}, hello6)},
	{"macOS loopback", linkNull, fields(little, uint32(30), hello6)},
	{"OpenBSD loopback", linkLoop, fields(big, uint32(2), hello)},
	{"loopback with an EtherType", linkNull, fields(big, uint32(0x0f000800), hello)},
	{"loopback with a little-endian EtherType", linkNull, fields(little, uint32(0x86dd), hello6)},
	{"SNAP", linkEthernet, ethernet(uint16(8+len(hello)), snap(0x0800, hello))},
	{"PPPoE in a VLAN", linkEthernet, ethernet(0x8100, fields(big, uint16(7), uint16(0x8864), pppoe(0x57, hello6)))},
	{"bare PPPoE", linkPPPoE, pppoe(0x21, hello)},
	{"PPP with a short protocol number", linkPPP, fields(big, byte(0x21), hello)},
	{"MPLS in serial PPP", linkPPPSerial, fields(big, uint16(0xff03), uint16(0x0281), mpls(hello))},
	{"MPLS", linkEthernet, ethernet(0x8847, mpls(hello6))},
	{"Wi-Fi", linkWiFi, wifi(wifiData, snap(0x0800, hello))},
	{"radiotap with padding", linkRadiotap, radiotap(0x20, wifi(wifiQoSData, fields(big, uint32(0), snap(0x0800, hello))))},
	{"raw", linkRaw, hello},
	{"raw IPv4", linkIPv4, hello},
	{"raw IPv6 with extensions", linkIPv6, withExtensions(hello6)},
}

func TestDatagramsAreFoundOnEveryLink(t *testing.T) {
	for _, c := range linkCases {
		file := pcapOf(c.link, c.frame, c.frame)
		if queued := filter(t, limitedTo(t, "1/s,leaky"), file); !slices.EqualFunc(queued.forwarded, mustRead(t, file), sameBytes) {
			t.Errorf("%s: the frames were changed", c.name)
		}
		got, _ := mustScan(t, pcapOf(c.link, c.frame))
		if len(got) != 1 || string(got[0].Payload) != "hello" || got[0].Snapped() ||
			got[0].From != client4 && got[0].From != client6 || got[0].To != server4 && got[0].To != server6 {
			t.Errorf("%s: %+v", c.name, got)
		}
	}
}

func TestASnappedDatagramKeepsItsSize(t *testing.T) {
	for _, c := range linkCases {
		start := bytes.Index(c.frame, []byte("hello"))
		for size := range start + len("hello") {
			got, summary := mustScan(t, pcapOf(c.link, c.frame[:size]))
			if size < start && (len(got) > 0 || summary.Unopened != 1) || size >= start && (summary.Snapped != 1 || got[0].Size != len("hello")) {
				t.Errorf("%s cut at %d: %+v", c.name, size, got)
			}
		}
	}
}

func TestFramesThatMayHideUDPAreCounted(t *testing.T) {
	const usb = 220
	protocol := func(number byte) []byte { return slices.Concat(hello[:9], []byte{number}, hello[10:]) }
	for _, c := range []struct {
		name     string
		link     linkType
		frame    []byte
		unopened int
	}{
		{"ARP", linkEthernet, ethernet(0x0806, hello), 0},
		{"spanning tree", linkEthernet, ethernet(3, []byte{0x42, 0x42, 3}), 0},
		{"TCP", linkRaw, protocol(6), 0},
		{"PPP's link control", linkPPPoE, pppoe(0xc021, hello), 0},
		{"a beacon", linkWiFi, wifi(wifiBeacon, hello), 0},
		{"Wi-Fi with no body", linkWiFi, wifi(wifiNull, nil), 0},
		{"an unknown link", usb, hello, 1},
		{"MACsec", linkEthernet, ethernet(0x88e5, hello), 1},
		{"GRE", linkRaw, protocol(47), 1},
		{"IPsec", linkRaw, protocol(50), 1},
		{"compressed PPP", linkPPPoE, pppoe(0xfd, hello), 1},
		{"a pseudowire", linkMPLS, mpls(ethernet(0x0800, hello)), 1},
		{"encrypted Wi-Fi", linkWiFi, wifi(wifiData|wifiProtected, snap(0x0800, hello)), 1},
		{"several packets in a Wi-Fi frame", linkWiFi, wifi(wifiQoSData, fields(big, uint16(0x8000), ethernet(40, snap(0x0800, hello)))), 1},
		{"VLAN tags without end", linkEthernet, ethernet(0x8100, bytes.Repeat([]byte{0x81, 0}, 100_000)), 1},
	} {
		if _, got := mustScan(t, pcapOf(c.link, c.frame)); got != (Summary{Frames: 1, Unopened: c.unopened}) {
			t.Errorf("%s: %+v", c.name, got)
		}
	}
}

func FuzzDecoder(f *testing.F) {
	for _, c := range linkCases {
		f.Add(uint16(c.link), c.frame)
	}
	f.Fuzz(func(t *testing.T, link uint16, data []byte) {
		e := entry{frame: frame{data: bytes.Clone(data), iface: &captureInterface{link: linkType(link)}}}
		var d decoder
		var p packet
		found := d.frame(&e.frame, &p) == contentDatagram && d.datagram(&p, &e.datagram)
		if !bytes.Equal(e.frame.data, data) {
			t.Fatal("decoding changed the frame")
		}
		if found && len(e.datagram.Payload) > e.datagram.Size {
			t.Fatalf("got %+v", e.datagram)
		}
	})
}

func TestFragmentsAreJoined(t *testing.T) {
	payload := strings.Repeat("0123456789", 4) + "!" // the last fragment has one byte
	for _, packet := range [][]byte{ipPacket(client4, server4, payload), ipPacket(client6, server6, payload)} {
		f, other := fragments(packet, 1, 16), fragments(packet, 2, 24)
		for _, c := range []struct {
			name   string
			frames [][]byte
			want   Summary
		}{
			{"in order", f, Summary{Datagrams: 1}},
			{"backwards, one twice", [][]byte{f[3], f[2], f[2], f[1], f[0]}, Summary{Datagrams: 1}},
			{"overlapping", [][]byte{fragments(packet, 1, 24)[0], f[1], f[2], f[3]}, Summary{Datagrams: 1}},
			{"interleaved", [][]byte{f[0], other[0], f[1], other[1], f[2], other[2], f[3]}, Summary{Datagrams: 2}},
			{"one missing", [][]byte{f[0], f[0], f[2], f[3]}, Summary{Incomplete: 1}},
			{"one snapped", [][]byte{f[0], f[1][:len(f[1])-1], f[2], f[3]}, Summary{Datagrams: 1, Snapped: 1}},
		} {
			got, summary := mustScan(t, pcapOf(linkRaw, c.frames...))
			if c.want.Frames = len(c.frames); summary != c.want {
				t.Errorf("%s: %+v", c.name, summary)
			}
			for _, d := range got {
				if d.Size != len(payload) || !strings.HasPrefix(payload, string(d.Payload)) {
					t.Errorf("%s: %q of %d", c.name, d.Payload, d.Size)
				}
			}
		}
	}
}

func TestAStaleFragmentDoesNotJoinALaterDatagram(t *testing.T) {
	stale, fresh := fragments(ipPacket(client4, server4, "old and lost"), 1, 16), fragments(ipPacket(client4, server4, "new and here"), 1, 16)
	got, summary := mustScan(t, slices.Concat(pcapOf(linkRaw, stale[1]), pcapRecord(little, time.Minute, fresh[0]), pcapRecord(little, time.Minute, fresh[1])))
	if len(got) != 1 || string(got[0].Payload) != "new and here" || summary.Incomplete != 1 {
		t.Errorf("got %+v, %+v", got, summary)
	}
}
