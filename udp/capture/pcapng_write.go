package capture

import (
	"encoding/binary"
	"math"
	"time"
)

// A pcapngEncoder writes one little-endian section with nanosecond times.
type pcapngEncoder struct {
	ids    map[*captureInterface]uint32
	last   *captureInterface // spares most frames the map
	lastID uint32
}

func (e *pcapngEncoder) appendHeader(dst []byte, first *captureInterface) []byte {
	const version1, unknownLength = 1, math.MaxUint32
	e.ids = map[*captureInterface]uint32{}
	dst = endBlock(appendWords(dst, blockSection, 0, byteOrderMagic, version1, unknownLength, unknownLength), len(dst))
	return e.describe(dst, first)
}

func (e *pcapngEncoder) appendFrame(dst []byte, f *frame, at time.Time) ([]byte, error) {
	if f.iface != e.last {
		dst = e.describe(dst, f.iface)
		e.last, e.lastID = f.iface, e.ids[f.iface]
	}
	const lastSecond = math.MaxUint64/1_000_000_000 - 1
	ticks := uint64(min(max(at.Unix(), 0), lastSecond))*uint64(time.Second) + uint64(at.Nanosecond())
	block := appendWords(dst, blockPacket, 0, e.lastID, uint32(ticks>>32), uint32(ticks), uint32(len(f.data)), uint32(f.length))
	block = append(append(block, f.data...), 0, 0, 0)[:len(block)+padded(len(f.data))]
	return endBlock(append(block, f.options...), len(dst)), nil
}

// describe adds an interface when it is first needed, after those that came
// before it in its own file.
func (e *pcapngEncoder) describe(dst []byte, iface *captureInterface) []byte {
	if _, described := e.ids[iface]; described || iface == nil {
		return dst
	}
	const oneByte, nanoseconds = 1 << 16, 9
	dst = e.describe(dst, iface.previous)
	e.ids[iface] = uint32(len(e.ids))
	block := appendWords(dst, blockInterface, 0, uint32(iface.link), iface.snapLength, optionResolution|oneByte, nanoseconds)
	return endBlock(appendWords(append(block, iface.options...), optionEnd), len(dst))
}

// endBlock gives the block that begins at start its length, at both ends.
func endBlock(dst []byte, start int) []byte {
	size := uint32(len(dst) - start + 4)
	binary.LittleEndian.PutUint32(dst[start+4:], size)
	return appendWords(dst, size)
}
