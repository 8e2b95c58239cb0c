package capture

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"slices"
	"testing"
	"time"
)

// The files here are built byte by byte, so that the Reader is not tested
// against the Writer alone.

var (
	little = binary.LittleEndian
	big    = binary.BigEndian
)

func fields(order binary.ByteOrder, values ...any) []byte {
	var out []byte
	for _, v := range values {
		var err error
		if out, err = binary.Append(out, order, v); err != nil {
			panic(err)
		}
	}
	return out
}

func pcapHeader(order binary.ByteOrder, snapLength uint32, link linkType) []byte {
	return fields(order, uint32(pcapMagicNanos), uint16(2), uint16(4), uint64(0), snapLength, uint32(link))
}

func pcapRecord(order binary.ByteOrder, after time.Duration, data []byte) []byte {
	at := epoch.Add(after)
	return fields(order, uint32(at.Unix()), uint32(at.Nanosecond()), uint32(len(data)), uint32(len(data)), data)
}

// pcapOf holds frames a millisecond apart.
func pcapOf(link linkType, frames ...[]byte) []byte {
	file := pcapHeader(little, usualSnapLength, link)
	for i, data := range frames {
		file = append(file, pcapRecord(little, time.Duration(i)*time.Millisecond, data)...)
	}
	return file
}

func pad(data []byte) []byte { return slices.Concat(data, make([]byte, padded(len(data))-len(data))) }

func block(order binary.ByteOrder, kind uint32, values ...any) []byte {
	body := pad(fields(order, values...))
	size := uint32(len(body) + blockFraming)
	return fields(order, kind, size, body, size)
}

func option(order binary.ByteOrder, code uint16, value []byte) []byte {
	return pad(fields(order, code, uint16(len(value)), value))
}

func sectionBlock(order binary.ByteOrder) []byte {
	return block(order, blockSection, uint32(byteOrderMagic), uint16(1), uint16(0), int64(-1))
}

func interfaceBlock(order binary.ByteOrder, link linkType, options ...[]byte) []byte {
	return block(order, blockInterface, link, uint16(0), uint32(0), slices.Concat(options...))
}

func packetBlock(order binary.ByteOrder, id uint32, ticks uint64, data []byte, options ...[]byte) []byte {
	size := uint32(len(data))
	return block(order, blockPacket, id, uint32(ticks>>32), uint32(ticks), size, size, pad(data), slices.Concat(options...))
}

func zipped(data []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func ipPacket(from, to netip.AddrPort, payload string) []byte {
	packet, err := newEncoder().encode(from, to, []byte(payload))
	if err != nil {
		panic(err)
	}
	return packet
}

func ethernet(kind uint16, data []byte) []byte { return fields(big, [12]byte{}, kind, data) }

// fragments cuts an IP packet into pieces of the given size.
func fragments(packet []byte, id uint16, size int) (pieces [][]byte) {
	headerSize := ipv4HeaderSize
	if packet[0]>>4 == 6 {
		headerSize = ipv6HeaderSize
	}
	body := packet[headerSize:]
	for offset := 0; offset < len(body); offset += size {
		header, part := bytes.Clone(packet[:headerSize]), body[offset:min(offset+size, len(body))]
		more := uint16(min(1, len(body)-offset-len(part)))
		if headerSize == ipv4HeaderSize {
			copy(header[2:], fields(big, uint16(headerSize+len(part)), id, more<<13|uint16(offset/8)))
		} else {
			copy(header[4:], fields(big, uint16(8+len(part)), byte(44)))
			header = fields(big, header, byte(17), byte(0), uint16(offset)|more, uint32(id))
		}
		pieces = append(pieces, append(header, part...))
	}
	return pieces
}

func readFrames(file []byte) (frames []frame, err error) {
	r, err := NewReader(bytes.NewReader(file))
	for err == nil {
		var f frame
		if err = r.read(&f); err == nil {
			f.data, f.options = bytes.Clone(f.data), bytes.Clone(f.options)
			frames = append(frames, f)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return frames, err
}

func mustRead(t testing.TB, file []byte) []frame {
	t.Helper()
	frames, err := readFrames(file)
	if err != nil {
		t.Fatal(err)
	}
	return frames
}

func mustOpen(t testing.TB, file []byte) *Reader {
	t.Helper()
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func mustScan(t *testing.T, file []byte) (datagrams []Datagram, summary Summary) {
	t.Helper()
	summary, err := Scan(t.Context(), mustOpen(t, file), func(_ time.Time, d *Datagram) {
		kept := *d
		kept.Payload = bytes.Clone(d.Payload)
		datagrams = append(datagrams, kept)
	})
	if err != nil {
		t.Fatal(err)
	}
	return datagrams, summary
}
