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
	order binary.ByteOrder
	tick  time.Duration
	iface *captureInterface
}

func newPcapSource(in *input, magic uint32) (*pcapSource, error) {
	s := &pcapSource{in: in, order: littleEndian, tick: time.Microsecond}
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
	s.iface = &captureInterface{link: linkType(link), linkFlags: uint16(link >> 16), snapLength: s.order.Uint32(header[16:])}
	in.skip(pcapHeaderSize)
	return s, nil
}

// next does not hold records to the file's snap length, which real files exceed.
func (s *pcapSource) next(f *frame) error {
	record, err := s.in.peek(pcapRecordSize)
	if err != nil {
		return err
	}
	captured := s.order.Uint32(record[8:])
	if captured > maxFrameSize {
		return errHugeFrame(captured)
	}
	if record, err = s.in.peek(pcapRecordSize + int(captured)); err != nil {
		return err
	}
	s.in.skip(len(record))
	f.time = time.Unix(int64(s.order.Uint32(record)), int64(s.order.Uint32(record[4:]))*int64(s.tick))
	f.data = record[pcapRecordSize:]
	f.length = int(s.order.Uint32(record[12:]))
	f.iface = s.iface
	f.options = nil
	return nil
}

var errMixedLinks = errors.New("pcap cannot hold frames of several link types, but pcapng can")

type pcapEncoder struct{ link linkType }

func (e *pcapEncoder) appendHeader(dst []byte, iface *captureInterface) []byte {
	e.link = iface.link
	link := uint32(iface.linkFlags)<<16 | uint32(iface.link)
	return appendWords(dst, pcapMagicNanos, pcapMinor<<16|pcapMajor, 0, 0, max(iface.snapLength, usualSnapLength), link)
}

func (e *pcapEncoder) appendFrame(dst []byte, f *frame, at time.Time) ([]byte, error) {
	if f.iface.link != e.link {
		return dst, errMixedLinks
	}
	return appendRecord(dst, at, f.data, f.length)
}

func appendRecord(dst []byte, at time.Time, data []byte, length int) ([]byte, error) {
	if at.Unix() < 0 || at.Unix() > math.MaxUint32 {
		return dst, fmt.Errorf("pcap cannot hold a time in the year %d", at.Year())
	}
	return append(appendWords(dst, uint32(at.Unix()), uint32(at.Nanosecond()), uint32(len(data)), uint32(length)), data...), nil
}

func appendWords(dst []byte, words ...uint32) []byte {
	for _, word := range words {
		dst = binary.LittleEndian.AppendUint32(dst, word)
	}
	return dst
}
