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
	return newPipe(nil, dst, config)
}

type datagrams struct {
	Sender
	config     *Config
	maxPayload int
	payloads   [][]byte
	spans      []span // that payloads came from
}

// payload is a unit without its ending.
func (d *datagrams) payload(unit []byte) []byte {
	if !d.config.hasLines() {
		return unit
	}
	unit, ended := bytes.CutSuffix(unit, []byte{d.config.delimiter()})
	if ended && !d.config.Null {
		unit = bytes.TrimSuffix(unit, []byte{'\r'})
	}
	return unit
}

// refuses reports whether a unit fits in no datagram. It is false if d is nil.
func (d *datagrams) refuses(unit []byte) bool {
	return d != nil && len(unit) > d.maxPayload && len(d.payload(unit)) > d.maxPayload
}

// sendDatagrams sends what is gathered. An error ends the Pipe, as that of a write does.
func (w *writer) sendDatagrams() {
	d := w.datagrams
	var sent shaper.Cost
	for _, s := range w.gathered.spans {
		if d.refuses(s.data) {
			if s.offset != inserted {
				w.engine.Lost(s.cost(), ReasonTooLong)
				w.save(s, ReasonTooLong)
			}
			continue
		}
		d.spans = append(d.spans, s)
		d.payloads = append(d.payloads, d.payload(s.data))
		if s.offset != inserted {
			sent = sent.Plus(s.cost())
		}
	}
	d.Send(d.payloads, func(i int, err error) {
		w.out.Abort(fmt.Errorf("sending a datagram: %w", err))
		if s := d.spans[i]; s.offset != inserted {
			sent = sent.Minus(s.cost())
			w.abandon(s)
		}
	})
	w.engine.Sent(sent)
	d.spans, d.payloads = d.spans[:0], d.payloads[:0]
}
