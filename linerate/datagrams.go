package linerate

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/throttle/throttle/shaper"
)

// ReasonTooLong is why a line that fits in no datagram is dropped.
const ReasonTooLong shaper.Reason = "toolong"

// A Sender is an output that keeps units apart. The Sender of package udp is one.
type Sender interface {
	// Send sends each payload as a datagram, in order, and calls failed for
	// those that it cannot. It keeps none.
	Send(payloads [][]byte, failed func(index int, err error))
	// MaxPayload is the size of the largest datagram.
	MaxPayload() int
}

// NewSending returns a Pipe that sends each line or record as one datagram,
// without its ending. With [Config.PacketSize] it sends raw bytes instead.
func NewSending(dst Sender, config Config) (*Pipe, error) {
	switch most := dst.MaxPayload(); {
	case config.Unit == Bytes:
		return nil, errors.New("raw bytes need a packet size to become datagrams")
	case config.PacketSize > int64(most):
		return nil, fmt.Errorf("a packet of %d bytes does not fit in a datagram, which holds %d", config.PacketSize, most)
	}
	config.Unit = Lines
	return newPipe(nil, &datagrams{Sender: dst, maxPayload: dst.MaxPayload()}, config)
}

type datagrams struct {
	Sender
	maxPayload int
	payloads   [][]byte
	spans      []span // that payloads came from
}

// payload is a unit without its ending.
func (p *Pipe) payload(unit []byte) []byte {
	if p.config.PacketSize > 0 {
		return unit
	}
	unit, ended := bytes.CutSuffix(unit, []byte{p.delimiter})
	if ended && !p.config.Null {
		unit = bytes.TrimSuffix(unit, []byte{'\r'})
	}
	return unit
}

func (p *Pipe) fitsNoDatagram(unit []byte) bool {
	d := p.datagrams
	return d != nil && len(unit) > d.maxPayload && len(p.payload(unit)) > d.maxPayload
}

// sendGathered is flush for datagrams. An error ends the Pipe, as that of a write does.
func (p *Pipe) sendGathered() {
	d := p.datagrams
	var sent shaper.Cost
	for s := range p.gathered.spans() {
		d.spans = append(d.spans, s)
		d.payloads = append(d.payloads, p.payload(s.data))
		if s.offset != inserted {
			sent = sent.Plus(s.cost())
		}
	}
	d.Send(d.payloads, func(i int, err error) {
		p.out.Abort(fmt.Errorf("sending a datagram: %w", err))
		if s := d.spans[i]; s.offset != inserted {
			sent = sent.Minus(s.cost())
			p.abandon(s)
		}
	})
	p.shaper.Sent(sent)
	d.spans, d.payloads = d.spans[:0], d.payloads[:0]
}

// cutPackets makes units of PacketSize bytes. Only the last may be shorter.
func (f *unitFramer) cutPackets(why event) error {
	size := f.config.PacketSize
	for left := f.in.End - f.unitStart; left >= size || left > 0 && why == ending; left = f.in.End - f.unitStart {
		end := f.unitStart + min(size, left)
		if err := f.stage.add(unit{start: f.unitStart, end: end}); err != nil {
			return err
		}
		f.unitStart = end
	}
	return nil
}
