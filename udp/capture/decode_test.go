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

var linkCases = []struct {
	name  string
	link  LinkType
	frame []byte
}{
	{"Ethernet with padding", LinkEthernet, ethernet(0x0800, slices.Concat(hello, make([]byte, 13)))},
	{"VLAN", LinkEthernet, ethernet(0x8100, fields(big, uint16(7), uint16(0x86dd), hello6))},
	{"QinQ", LinkEthernet, ethernet(0x88a8, fields(big, uint16(7), uint16(0x8100), uint16(8), uint16(0x0800), hello))},
	{"SLL with a long address", LinkSLL, fields(big, uint32(0), uint16(0xfff0), [8]byte{}, uint16(0x0800), hello)},
	{"SLL2", LinkSLL2, fields(big, uint16(0x86dd), [18]byte{}, hello6)},
	{"macOS loopback", LinkNull, fields(little, uint32(30), hello6)},
	{"OpenBSD loopback", LinkLoop, fields(big, uint32(2), hello)},
	{"raw", LinkRaw, hello},
	{"raw IPv4", LinkIPv4, hello},
	{"raw IPv6 with extensions", LinkIPv6, withExtensions(hello6)},
}

func TestDatagramsAreFoundOnEveryLink(t *testing.T) {
	for _, c := range linkCases {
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
			if size < start && len(got) > 0 || size >= start && (summary.Snapped != 1 || got[0].Size != len("hello")) {
				t.Errorf("%s cut at %d: %+v", c.name, size, got)
			}
		}
	}
}

func TestOtherFramesAreOnlyCounted(t *testing.T) {
	const arp, tcp, usb = 0x0806, 6, 220
	segment := bytes.Clone(hello)
	segment[9] = tcp
	if _, got := mustScan(t, pcapOf(LinkEthernet, ethernet(arp, hello), ethernet(0x0800, segment))); got != (Summary{Frames: 2}) {
		t.Errorf("got %+v", got)
	}
	if _, got := mustScan(t, pcapOf(usb, hello)); got != (Summary{Frames: 1, Unopened: 1}) {
		t.Errorf("got %+v", got)
	}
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
			got, summary := mustScan(t, pcapOf(LinkRaw, c.frames...))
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
	got, summary := mustScan(t, slices.Concat(pcapOf(LinkRaw, stale[1]), pcapRecord(little, time.Minute, fresh[0]), pcapRecord(little, time.Minute, fresh[1])))
	if len(got) != 1 || string(got[0].Payload) != "new and here" || summary.Incomplete != 1 {
		t.Errorf("got %+v, %+v", got, summary)
	}
}
