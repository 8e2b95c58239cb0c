package capture

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/pcapgo"
)

// pcapgo reads and writes the records. The link type is taken from the file's
// header, and put there, by hand, because pcapgo would cut it to eight bits.
const (
	pcapHeaderSize     = 24
	pcapLinkTypeOffset = 20
	pcapRecordSize     = 16
	pcapMagicMicros    = 0xa1b2c3d4
	pcapMagicNanos     = 0xa1b23c4d

	// usualSnapLength is tcpdump's, and holds any datagram.
	usualSnapLength = 256 << 10
)

type pcapSource struct {
	records  *pcapgo.Reader
	iface    Interface
	position int64
}

func newPcapSource(in *bufio.Reader) (*pcapSource, error) {
	header, err := in.Peek(pcapHeaderSize)
	order := pcapByteOrder(header)
	if order == nil {
		return nil, errNotCapture
	}
	if err != nil {
		return nil, err
	}
	link := order.Uint32(header[pcapLinkTypeOffset:])
	records, err := pcapgo.NewReader(in)
	if err != nil {
		return nil, err
	}
	iface := Interface{Link: LinkType(link), linkFlags: uint16(link >> 16), snapLength: records.Snaplen()}
	// Real files exceed their stated snap length, and pcapgo allocates as much
	// as a hostile one states.
	records.SetSnaplen(MaxFrameSize)
	return &pcapSource{records, iface, pcapHeaderSize}, nil
}

func pcapByteOrder(header []byte) binary.ByteOrder {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if magic := order.Uint32(header); magic == pcapMagicMicros || magic == pcapMagicNanos {
			return order
		}
	}
	return nil
}

func (s *pcapSource) offset() int64 { return s.position }

func (s *pcapSource) next(f *Frame) error {
	data, info, err := s.records.ZeroCopyReadPacketData()
	switch {
	case err == nil:
		*f = Frame{Time: info.Timestamp, Data: data, Length: info.Length, Interface: &s.iface}
		s.position += pcapRecordSize + int64(len(data))
		return nil
	case info.CaptureLength > MaxFrameSize:
		return errHugeFrame(uint32(info.CaptureLength))
	case info.CaptureLength > 0:
		return inMidRecord(err) // pcapgo takes a header with no data for a clean end
	}
	return err
}

var errMixedLinks = errors.New("pcap cannot hold frames of several link types, but pcapng can")

type pcapSink struct {
	out     io.Writer
	records *pcapgo.Writer
	iface   *Interface
}

func (s *pcapSink) begin(iface *Interface) error {
	var header bytes.Buffer
	if err := pcapgo.NewWriterNanos(&header).WriteFileHeader(max(iface.snapLength, usualSnapLength), 0); err != nil {
		return err
	}
	binary.LittleEndian.PutUint32(header.Bytes()[pcapLinkTypeOffset:], uint32(iface.linkFlags)<<16|uint32(iface.Link))
	s.records, s.iface = pcapgo.NewWriterNanos(s.out), iface
	_, err := header.WriteTo(s.out)
	return err
}

func (s *pcapSink) write(f *Frame, at time.Time) error {
	if f.Interface.Link != s.iface.Link {
		return errMixedLinks
	}
	if seconds := at.Unix(); seconds < 0 || seconds > math.MaxUint32 {
		return fmt.Errorf("pcap cannot hold a time in the year %d", at.Year())
	}
	return s.records.WritePacket(gopacket.CaptureInfo{Timestamp: at, CaptureLength: len(f.Data), Length: max(f.Length, len(f.Data))}, f.Data)
}
