package capture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

var hello = ipPacket(client4, server4, "hello")

func TestBothFormatsInBothByteOrdersZippedOrNot(t *testing.T) {
	at := epoch.Add(123_456 * time.Microsecond)
	for _, order := range []binary.ByteOrder{little, big} {
		pcap := slices.Concat(pcapHeader(order, 100, linkSLL2), pcapRecord(order, at.Sub(epoch), hello))
		pcapng := slices.Concat(sectionBlock(order), interfaceBlock(order, linkSLL2), packetBlock(order, 0, uint64(at.UnixMicro()), hello))
		for i, file := range [][]byte{pcap, pcapng, zipped(pcap), zipped(pcapng)} {
			frames := mustRead(t, file)
			if len(frames) != 1 || !frames[0].time.Equal(at) || !bytes.Equal(frames[0].data, hello) || frames[0].iface.link != linkSLL2 {
				t.Errorf("%v, file %d: %+v", order, i, frames)
			}
		}
	}
}

func TestAFileCutAnywhereKeepsItsWholeRecordsAndNamesTheOffset(t *testing.T) {
	record, packet := pcapRecord(little, 0, hello), packetBlock(little, 0, 0, hello)
	for _, c := range []struct{ head, record []byte }{
		{pcapHeader(little, 100, linkRaw), record},
		{slices.Concat(sectionBlock(little), interfaceBlock(little, linkRaw)), packet},
	} {
		file := slices.Concat(c.head, c.record, c.record, c.record)
		for size := len(c.head); size <= len(file); size++ {
			whole, extra := (size-len(c.head))/len(c.record), (size-len(c.head))%len(c.record)
			frames, err := readFrames(file[:size])
			failure, _ := errors.AsType[*ReadError](err)
			if len(frames) != whole || (extra > 0) != errors.Is(err, errCutShort) || extra > 0 && failure.Offset != int64(size-extra) {
				t.Errorf("cut at %d: %d frames, %v", size, len(frames), err)
			}
		}
		archive := zipped(file)
		for size := 2; size < len(archive); size++ {
			if _, err := readFrames(archive[:size]); !errors.Is(err, errCutShort) {
				t.Errorf("archive cut at %d: %v", size, err)
			}
		}
	}
}

func TestDamagedFilesAreRefusedInSmallMemory(t *testing.T) {
	const huge = uint32(0xfffffff0)
	section := sectionBlock(little)
	head := slices.Concat(section, interfaceBlock(little, linkRaw))
	resolution := func(value byte) []byte {
		return slices.Concat(section, interfaceBlock(little, linkRaw, option(little, optionResolution, []byte{value})))
	}
	for _, c := range []struct {
		file []byte
		want string
	}{
		{nil, "offset 0: not a pcap or pcapng capture: it is empty"},
		{[]byte("ab"), "offset 0: not a pcap or pcapng capture"},
		{[]byte("GET / HTTP/1.1\r\nHost: example.com\r\n"), "offset 0: not a pcap or pcapng capture"},
		{zipped([]byte("a log file, compressed")), "offset 0: not a pcap or pcapng capture"},
		{pcapHeader(little, 0, linkRaw)[:10], "offset 0: the capture is cut short"},
		{fields(little, pcapHeader(little, huge, linkRaw), uint64(0), huge, huge), "offset 24: a frame claims 4294967280 bytes"},
		{fields(little, head, uint32(blockPacket), huge, uint32(0)), "offset 48: a block claims 4294967280 bytes"},
		{fields(little, head, uint32(blockPacket), uint32(0), uint32(0)), "offset 48: a block claims 0 bytes"},
		{fields(little, head, uint32(99), uint32(12), uint32(16)), "offset 48: a block claims 12 bytes at its start and 16"},
		{slices.Concat(head, block(little, blockPacket, [3]uint32{}, huge, huge)), "offset 48: a frame claims"},
		{slices.Concat(head, block(little, blockPacket, [3]uint32{}, uint32(9), uint32(9))), "offset 48: a block is too short"},
		{slices.Concat(head, packetBlock(little, 1, 0, hello)), "offset 48: a frame is from interface 1"},
		{slices.Concat(section, block(little, blockSimplePacket, uint32(0))), "offset 28: a frame is from interface 0"},
		{resolution(64), "offset 28: an interface has the impossible clock resolution"},
		{resolution(0x80 | 64), "offset 28: an interface has the impossible clock resolution"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readFrames(c.file)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		if spent := after.TotalAlloc - before.TotalAlloc; spent > 4<<20 {
			t.Errorf("%q took %d bytes", c.want, spent)
		}
	}
}

func TestARecordMayExceedTheSnapLength(t *testing.T) {
	frames := mustRead(t, slices.Concat(pcapHeader(little, 4, linkRaw), pcapRecord(little, 0, hello)))
	if len(frames) != 1 || !bytes.Equal(frames[0].data, hello) {
		t.Errorf("got %+v", frames)
	}
}

func TestClockResolutionsAndOffsets(t *testing.T) {
	for _, c := range []struct {
		resolution byte
		ticks      uint64
		want       time.Duration
	}{
		{0, 3, 3 * time.Second},
		{9, 3, 3},
		{12, 1_500_000_000_000, 1500 * time.Millisecond},
		{0x80 | 20, 3 << 19, 1500 * time.Millisecond},
		{0x80 | 40, 3 << 39, 1500 * time.Millisecond},
	} {
		frames := mustRead(t, slices.Concat(sectionBlock(big),
			interfaceBlock(big, linkRaw, option(big, optionResolution, []byte{c.resolution}), option(big, optionTimeOffset, fields(big, epoch.Unix()))),
			packetBlock(big, 0, c.ticks, hello)))
		if got := frames[0].time.Sub(epoch); got != c.want {
			t.Errorf("resolution %#x: %v, want %v", c.resolution, got, c.want)
		}
	}
}

// mixedCapture has two sections, three link types and every kind of packet block.
func mixedCapture() []byte {
	const name, comment, statistics = 2, 1, 5
	size, at := uint32(len(hello)), uint64(epoch.UnixMicro())
	return slices.Concat(
		sectionBlock(little),
		interfaceBlock(little, linkEthernet, option(little, name, []byte("eth0"))),
		interfaceBlock(little, linkSLL2),
		packetBlock(little, 1, at, fields(big, uint16(0x0800), [18]byte{}, hello), option(little, comment, []byte("look"))),
		block(little, statistics, [3]uint32{}),
		packetBlock(little, 0, at+1, ethernet(0x0800, hello)),
		sectionBlock(big),
		interfaceBlock(big, linkIPv4),
		block(big, blockObsoletePacket, uint16(0), uint16(7), uint32(at>>32), uint32(at+2), size, size, hello),
		block(big, blockSimplePacket, size, hello),
	)
}

func rewrite(frames []frame, format Format) ([]byte, error) {
	var out bytes.Buffer
	w := NewWriter(&out, format)
	for i := range frames {
		w.write(&frames[i], shaper.Cost{})
	}
	err := w.end()
	return out.Bytes(), err
}

func sameBytes(a, b frame) bool {
	return bytes.Equal(a.data, b.data) && a.length == b.length && a.iface.link == b.iface.link && bytes.Equal(a.options, b.options)
}

func TestMixedLinkTypesSurviveACopy(t *testing.T) {
	if datagrams, _ := mustScan(t, mixedCapture()); len(datagrams) != 4 {
		t.Fatalf("%d datagrams", len(datagrams))
	}
	frames := mustRead(t, mixedCapture())
	file, err := rewrite(frames, Pcapng)
	if err != nil || !slices.EqualFunc(mustRead(t, file), frames, sameBytes) || !bytes.Contains(file, []byte("eth0")) {
		t.Errorf("the copy differs: %v", err)
	}
	if _, err := rewrite(frames, Pcap); !errors.Is(err, errMixedLinks) {
		t.Errorf("as pcap: %v", err)
	}
}

func TestPcapIsCopiedByteForByte(t *testing.T) {
	for _, file := range [][]byte{pcapOf(linkSLL2, hello, nil, hello), pcapOf(linkEthernet)} {
		if got, err := rewrite(mustRead(t, file), Pcap); err != nil || !bytes.Equal(got, file) {
			t.Errorf("got % x, %v", got, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	long := strings.Repeat("x", 40)
	f.Add(mixedCapture())
	f.Add(zipped(mixedCapture()))
	f.Add(pcapOf(linkRaw, slices.Concat(fragments(ipPacket(client4, server4, long), 1, 16), fragments(ipPacket(client6, server6, long), 1, 24))...))
	for _, c := range linkCases {
		f.Add(pcapOf(c.link, c.frame))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		frames, err := readFrames(file)
		if _, located := errors.AsType[*ReadError](err); err != nil && !located {
			t.Fatalf("no offset in %v", err)
		}
		if len(frames) == 0 {
			return
		}
		copied, err := rewrite(frames, Pcapng)
		if err != nil || !slices.EqualFunc(mustRead(t, copied), frames, sameBytes) {
			t.Fatalf("the copy differs: %v", err)
		}
		var datagrams int
		summary, err := Scan(t.Context(), mustOpen(t, copied), func(_ time.Time, d *Datagram) {
			if datagrams++; len(d.Payload) > d.Size {
				t.Errorf("%d bytes of a payload of %d", len(d.Payload), d.Size)
			}
		})
		// Times that make no clock end a walk early.
		if err == nil && summary.Frames != len(frames) || summary.Datagrams != datagrams {
			t.Fatalf("%+v for %d frames and %d datagrams", summary, len(frames), datagrams)
		}
		limited := limitedTo(t, "2/s,leaky")
		limited.Link = udp.Link{Latency: ms, Jitter: ms, Loss: 0.2, LossBurst: 2, Reorder: 0.1}
		if got := filter(t, limited, copied); len(got.forwarded)+len(got.dropped) != summary.Frames {
			t.Fatalf("%d forwarded and %d dropped of %d frames, %v", len(got.forwarded), len(got.dropped), summary.Frames, got.err)
		}
	})
}
