package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"time"
)

const (
	blockSection        = 0x0a0d0d0a
	blockInterface      = 1
	blockObsoletePacket = 2
	blockSimplePacket   = 3
	blockPacket         = 6

	byteOrderMagic = 0x1a2b3c4d
	blockFraming   = 12 // a type and a length, and the length again at the end
	packetFields   = 20

	optionEnd        = 0
	optionResolution = 9
	optionTimeOffset = 14

	maxBlockSize   = 16 << 20 // as in libpcap
	maxInterfaces  = 1 << 16
	maxKeptOptions = 1 << 10 // bytes for each interface
)

var errShortBlock = errors.New("a block is too short for what it holds: the file is probably damaged")

type pcapngSource struct {
	in         *input
	order      binary.ByteOrder
	interfaces []clockedInterface
	newest     *captureInterface // of any section
	described  int
}

type clockedInterface struct {
	*captureInterface
	ticksPerSecond uint64
	offsetSeconds  int64
}

func newPcapngSource(in *input) (*pcapngSource, error) {
	s := &pcapngSource{in: in, order: littleEndian}
	_, err := s.readBlock(nil) // it is a section header
	return s, err
}

func (s *pcapngSource) next(f *frame) error {
	for {
		if isFrame, err := s.readBlock(f); isFrame || err != nil {
			return err
		}
	}
}

func (s *pcapngSource) readBlock(f *frame) (isFrame bool, err error) {
	block, err := s.peekBlock()
	if err != nil {
		return false, err
	}
	switch kind, body := s.order.Uint32(block), block[8:len(block)-4]; kind {
	case blockPacket, blockObsoletePacket:
		isFrame, err = true, s.packet(f, kind, body)
	case blockSimplePacket:
		isFrame, err = true, s.simplePacket(f, body)
	case blockInterface:
		err = s.addInterface(body)
	case blockSection:
		err = s.beginSection(body)
	}
	if err == nil {
		s.in.skip(len(block))
	}
	return isFrame, err
}

func (s *pcapngSource) peekBlock() ([]byte, error) {
	block, err := s.in.peek(blockFraming)
	if err != nil {
		return nil, err
	}
	if s.order.Uint32(block) == blockSection {
		if s.order = littleEndian; bigEndian.Uint32(block[8:]) == byteOrderMagic {
			s.order = bigEndian
		} else if littleEndian.Uint32(block[8:]) != byteOrderMagic {
			return nil, ErrNotCapture
		}
	}
	size := s.order.Uint32(block[4:])
	if size < blockFraming || size > maxBlockSize || size%4 != 0 {
		return nil, fmt.Errorf("a block claims %d bytes, not a multiple of 4 from %d to %d: the file is probably damaged", size, blockFraming, maxBlockSize)
	}
	if block, err = s.in.peek(int(size)); err != nil {
		return nil, err
	}
	if again := s.order.Uint32(block[size-4:]); again != size {
		return nil, fmt.Errorf("a block claims %d bytes at its start and %d at its end: the file is probably damaged", size, again)
	}
	return block, nil
}

func (s *pcapngSource) beginSection(body []byte) error {
	if len(body) < 16 {
		return errShortBlock
	}
	if major := s.order.Uint16(body[4:]); major != 1 {
		return fmt.Errorf("pcapng version %d is unknown", major)
	}
	s.interfaces = s.interfaces[:0]
	return nil
}

func (s *pcapngSource) addInterface(body []byte) error {
	if len(body) < 8 {
		return errShortBlock
	}
	if s.described++; s.described > maxInterfaces {
		return fmt.Errorf("more than %d interfaces", maxInterfaces)
	}
	s.newest = &captureInterface{link: linkType(s.order.Uint16(body)), snapLength: s.order.Uint32(body[4:]), previous: s.newest}
	iface := clockedInterface{captureInterface: s.newest, ticksPerSecond: 1e6}
	for rest := body[8:]; len(rest) > 0 && s.order.Uint16(rest) != optionEnd; {
		code, size := s.order.Uint16(rest), int(s.order.Uint16(rest[2:]))
		if 4+size > len(rest) {
			return errShortBlock
		}
		option := rest[:4+padded(size)]
		rest = rest[len(option):]
		switch {
		case code == optionResolution && size == 1:
			if iface.ticksPerSecond = ticksPerSecond(option[4]); iface.ticksPerSecond == 0 {
				return fmt.Errorf("an interface has the impossible clock resolution %#x", option[4])
			}
		case code == optionTimeOffset && size == 8:
			iface.offsetSeconds = int64(s.order.Uint64(option[4:]))
		case len(iface.options)+len(option) <= maxKeptOptions:
			iface.options = append(iface.options, s.ifLittleEndian(option)...)
		}
	}
	s.interfaces = append(s.interfaces, iface)
	return nil
}

// ticksPerSecond decodes a power of two or ten. It is 0 if 64 bits are too few.
func ticksPerSecond(resolution byte) uint64 {
	const binaryFlag, maxDecimal = 0x80, 19
	switch {
	case resolution >= binaryFlag:
		return 1 << (resolution - binaryFlag)
	case resolution > maxDecimal:
		return 0
	}
	ticks := uint64(1)
	for range resolution {
		ticks *= 10
	}
	return ticks
}

func (i *clockedInterface) time(ticks uint64) time.Time {
	high, low := bits.Mul64(ticks%i.ticksPerSecond, uint64(time.Second))
	nanoseconds, _ := bits.Div64(high, low, i.ticksPerSecond)
	return time.Unix(int64(ticks/i.ticksPerSecond)+i.offsetSeconds, int64(nanoseconds))
}

func (s *pcapngSource) packet(f *frame, kind uint32, body []byte) error {
	if len(body) < packetFields {
		return errShortBlock
	}
	id := s.order.Uint32(body)
	if kind == blockObsoletePacket {
		id = uint32(s.order.Uint16(body))
	}
	if err := s.frame(f, id, body[packetFields:], s.order.Uint32(body[12:]), s.order.Uint32(body[16:])); err != nil {
		return err
	}
	f.time = s.interfaces[id].time(uint64(s.order.Uint32(body[4:]))<<32 | uint64(s.order.Uint32(body[8:])))
	f.options = s.ifLittleEndian(body[packetFields+padded(len(f.data)):])
	return nil
}

func (s *pcapngSource) simplePacket(f *frame, body []byte) error {
	if len(body) < 4 {
		return errShortBlock
	}
	length := s.order.Uint32(body)
	captured := length
	if len(s.interfaces) > 0 && s.interfaces[0].snapLength > 0 {
		captured = min(length, s.interfaces[0].snapLength)
	}
	f.time, f.options = time.Time{}, nil
	return s.frame(f, 0, body[4:], captured, length)
}

func (s *pcapngSource) frame(f *frame, id uint32, data []byte, captured, length uint32) error {
	switch {
	case id >= uint32(len(s.interfaces)):
		return fmt.Errorf("a frame is from interface %d, which the file has not described", id)
	case captured > maxFrameSize:
		return errHugeFrame(captured)
	case int(captured) > len(data):
		return errShortBlock
	}
	f.data = data[:captured:captured]
	f.length = int(length)
	f.iface = s.interfaces[id].captureInterface
	return nil
}

// ifLittleEndian returns the options that a copy can keep without knowing the
// layout of each.
func (s *pcapngSource) ifLittleEndian(options []byte) []byte {
	if s.order == littleEndian {
		return options
	}
	return nil
}

func padded(size int) int { return (size + 3) &^ 3 }
