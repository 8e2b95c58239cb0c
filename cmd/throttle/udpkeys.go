package main

import (
	"errors"
	"sync"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

func describeDatagramKeys(key *cli.Flag) {
	addAddressKeys(key)
	key.Help = "limit each key on its own: ip, flow or prefix:V4BITS,V6BITS, or from the payload " +
		"field:N, json:PATH, logfmt:NAME, regex:RE, host, pattern or line; several make one key"
}

func addAddressKeys(key *cli.Flag) {
	key.Help += "; for datagrams also ip, flow or prefix:V4BITS,V6BITS"
	key.Offer.Words = append([]string{"ip", "flow", "prefix:"}, key.Offer.Words...)
}

// datagramKey makes one key of every --key: those of addresses, and then those of the payload.
func (o *datagramFlags) datagramKey() (udp.Key, *trial, error) {
	typed := o.selectors.keys
	defer func() { o.selectors.keys = typed }()
	o.selectors.keys = nil // keySelector is to see only those of the payload
	for _, text := range typed {
		key, err := udp.ParseKey(text)
		switch {
		case err == nil:
			o.addressKey = joinKeys(o.addressKey, key)
		case errors.Is(err, udp.ErrUnknownKey):
			o.selectors.keys = append(o.selectors.keys, text)
		default:
			return nil, nil, cli.Usagef("--key: %w", err)
		}
	}
	find, t, err := o.selectors.keySelector()
	switch {
	case err != nil:
		return nil, nil, cli.Usage(err).Hint("for a key from the addresses, use ip, flow or prefix:24,48")
	case find == nil:
		return o.addressKey, nil, nil
	}
	return joinKeys(o.addressKey, udp.ByPayload(find)), t, nil
}

// joinKeys returns both keys with a comma between, which no address contains.
// The first may be nil.
func joinKeys(addresses, rest udp.Key) udp.Key {
	if addresses == nil {
		return rest
	}
	return func(scratch []byte, d udp.Datagram) []byte {
		key := append(addresses(scratch, d), ',')
		return append(key, rest(key[len(key):], d)...)
	}
}

func isPayloadKey(key string) bool {
	_, err := udp.ParseKey(key)
	return errors.Is(err, udp.ErrUnknownKey)
}

// noteDatagram tells the notices of a drop. The key may be nil.
func noteDatagram(n *report.DropNotices, key udp.Key, d udp.Datagram, why shaper.Reason) {
	if n.Note(why) && key != nil {
		scratch := keyScratch.Get().(*keyBuffer)
		n.NoteKey(key(scratch[:0], d))
		keyScratch.Put(scratch)
	}
}

// A keyBuffer has room for any key made of addresses: two of IPv6, with ports and zones.
type keyBuffer [128]byte

var keyScratch = sync.Pool{New: func() any { return new(keyBuffer) }}
