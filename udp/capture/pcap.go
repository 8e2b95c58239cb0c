package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"time"
)

const (
	pcapHeaderSize  = 24
	pcapRecordSize  = 16
	pcapMagicMicros = 0xa1b2c3d4
	pcapMagicNanos  = 0xa1b23c4d
	pcapMajor       = 2
	pcapMinor       = 4

	// usualSnapLength is tcpdump's, and holds any datagram.
	usualSnapLength = 256 << 10
)

type pcapSource struct {
	in    *input
	order byteOrder
	tick  time.Duration
	iface *Interface
}

func newPcapSource(in *input, magic uint32) (*pcapSource, error) {
	s := &pcapSource{in: in, tick: time.Microsecond}
	if magic != pcapMagicMicros && magic != pcapMagicNanos {
		s.order, magic = bigEndian, bits.ReverseBytes32(magic)
	}
	if magic == pcapMagicNanos {
		s.tick = time.Nanosecond
	} else if magic != pcapMagicMicros {
		return nil, ErrNotCapture
	}
	header, err := in.peek(pcapHeaderSize)
	if err != nil {
		return nil, err
	}
	if major := s.order.Uint16(header[4:]); major != pcapMajor {
		return nil, fmt.Errorf("pcap version %d is unknown", major)
	}
	link := s.order.Uint32(header[20:])
	s.iface = &Interface{Link: LinkType(link), linkFlags: uint16(link >> 16), snapLength: s.order.Uint32(header[16:])}
	in.skip(pcapHeaderSize)
	return s, nil
}

// next does not hold records to the file's snap length, which real files exceed.
func (s *pcapSource) next(f *Frame) error {
	record, err := s.in.peek(pcapRecordSize)
	if err != nil {
		return err
	}
	captured := s.order.Uint32(record[8:])
	if captured > MaxFrameSize {
		return errHugeFrame(captured)
	}
	if record, err = s.in.peek(pcapRecordSize + int(captured)); err != nil {
		return err
	}
	s.in.skip(len(record))
	f.Time = time.Unix(int64(s.order.Uint32(record)), int64(s.order.Uint32(record[4:]))*int64(s.tick))
	f.Data = record[pcapRecordSize:]
	f.Length = int(s.order.Uint32(record[12:]))
	f.Interface = s.iface
	f.options = nil
	return nil
}

var errMixedLinks = errors.New("pcap cannot hold frames of several link types, but pcapng can")

type pcapEncoder struct{ link LinkType }

func (e *pcapEncoder) appendHeader(dst []byte, iface *Interface) []byte {
	e.link = iface.Link
	link := uint32(iface.linkFlags)<<16 | uint32(iface.Link)
	return appendWords(dst, pcapMagicNanos, pcapMinor<<16|pcapMajor, 0, 0, max(iface.snapLength, usualSnapLength), link)
}

func (e *pcapEncoder) appendFrame(dst []byte, f *Frame, at time.Time) ([]byte, error) {
	seconds := at.Unix()
	switch {
	case f.Interface.Link != e.link:
		return dst, errMixedLinks
	case seconds < 0 || seconds > math.MaxUint32:
		return dst, fmt.Errorf("pcap cannot hold a time in the year %d", at.Year())
	}
	return append(appendWords(dst, uint32(seconds), uint32(at.Nanosecond()), uint32(len(f.Data)), uint32(f.Length)), f.Data...), nil
}

func appendWords(dst []byte, words ...uint32) []byte {
	for _, word := range words {
		dst = binary.LittleEndian.AppendUint32(dst, word)
	}
	return dst
}
