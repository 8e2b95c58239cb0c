package capture

import (
	"encoding/binary"
	"io"
	"math"
	"time"
)

// A pcapngSink writes one little-endian section with nanosecond times.
type pcapngSink struct {
	out   io.Writer
	ids   map[*Interface]uint32
	block []byte
}

func (s *pcapngSink) begin(first *Interface) error {
	const version1, unknownLength = 1, math.MaxUint32
	s.ids = map[*Interface]uint32{}
	s.start(blockSection, byteOrderMagic, version1, unknownLength, unknownLength)
	if err := s.finish(); err != nil {
		return err
	}
	_, err := s.id(first)
	return err
}

func (s *pcapngSink) write(f *Frame, at time.Time) error {
	id, err := s.id(f.Interface)
	if err != nil {
		return err
	}
	const lastSecond = math.MaxUint64/1_000_000_000 - 1
	ticks := uint64(min(max(at.Unix(), 0), lastSecond))*uint64(time.Second) + uint64(at.Nanosecond())
	s.start(blockPacket, id, uint32(ticks>>32), uint32(ticks), uint32(len(f.Data)), uint32(f.Length))
	s.appendPadded(f.Data)
	s.appendPadded(f.options)
	return s.finish()
}

// id describes an interface when it is first needed, after those that came
// before it in its own file.
func (s *pcapngSink) id(iface *Interface) (uint32, error) {
	if id, ok := s.ids[iface]; ok || iface == nil {
		return id, nil
	}
	if _, err := s.id(iface.previous); err != nil {
		return 0, err
	}
	const oneByte, nanoseconds = 1 << 16, 9
	id := uint32(len(s.ids))
	s.ids[iface] = id
	s.start(blockInterface, uint32(iface.Link), iface.snapLength, optionResolution|oneByte, nanoseconds)
	s.appendPadded(iface.options)
	s.appendWords(optionEnd)
	return id, s.finish()
}

func (s *pcapngSink) start(kind uint32, fields ...uint32) {
	s.block = s.block[:0]
	s.appendWords(kind, 0)
	s.appendWords(fields...)
}

func (s *pcapngSink) appendWords(words ...uint32) {
	for _, word := range words {
		s.block = binary.LittleEndian.AppendUint32(s.block, word)
	}
}

func (s *pcapngSink) appendPadded(data []byte) {
	s.block = append(append(s.block, data...), "\x00\x00\x00"[:padded(len(data))-len(data)]...)
}

func (s *pcapngSink) finish() error {
	size := uint32(len(s.block) + 4)
	s.appendWords(size)
	binary.LittleEndian.PutUint32(s.block[4:], size)
	_, err := s.out.Write(s.block)
	return err
}
