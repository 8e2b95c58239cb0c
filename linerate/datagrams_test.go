package linerate_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/linerate"
)

var errNoRoute = errors.New("no route")

// sink notes each datagram as "10ms:text", and refuses those that say "bad".
type sink struct {
	start time.Time
	got   []string
}

func (*sink) MaxPayload() int { return 5 }

func (s *sink) Send(payloads [][]byte, failed func(int, error)) {
	for i, payload := range payloads {
		if string(payload) == "bad" {
			failed(i, errNoRoute)
		} else {
			s.got = append(s.got, fmt.Sprintf("%v:%s", time.Since(s.start), payload))
		}
	}
}

func TestDatagrams(t *testing.T) {
	for _, c := range []struct {
		name                 string
		config               linerate.Config
		input, want, dropped string
		err                  error
	}{
		{name: "each line leaves without its ending", config: linerate.Config{Shaping: at("10/s")},
			input: "a\nb\r\n\nc", want: "0s:a 100ms:b 200ms: 300ms:c"},
		{name: "a byte rate keeps lines whole", config: linerate.Config{Shaping: at("10B/s")},
			input: "abcd\ne\n", want: "0s:abcd 500ms:e"},
		{name: "NUL is the only ending under Null", config: linerate.Config{Shaping: at("unlimited"), Null: true},
			input: "a\r\x00b\n\x00", want: "0s:a\r 0s:b\n"},
		{name: "a line that is too long costs nothing", config: linerate.Config{Shaping: at("10/s")},
			input: "12345\r\n123456\nb\n", want: "0s:12345 100ms:b", dropped: "123456\n"},
		{name: "packets are cut by size", config: linerate.Config{Shaping: at("30B/s"), PacketSize: 3},
			input: "ab\ncdefg", want: "0s:ab\n 100ms:cde 200ms:fg"},
		{name: "an error ends the run and loses nothing", config: linerate.Config{Shaping: at("10/s")},
			input: "a\nbad\nc\n", want: "0s:a", dropped: "bad\nc\n", err: errNoRoute},
	} {
		synctest.Test(t, func(t *testing.T) {
			var dropped strings.Builder
			out := &sink{start: time.Now()}
			c.config.Dropped = &dropped
			p := must(linerate.NewSending(out, c.config))
			equal(t, c.name+": error", errors.Is(p.Run(t.Context(), strings.NewReader(c.input)), c.err), true)
			equal(t, c.name, strings.Join(out.got, " "), c.want)
			equal(t, c.name+": dropped", dropped.String(), c.dropped)
			equal(t, c.name+": forwarded", p.Stats().Forwarded.Units, int64(len(out.got)))
		})
	}
}

func TestPacketsThatCannotBeSentAreRefused(t *testing.T) {
	for _, config := range []linerate.Config{{PacketSize: 6}, {PacketSize: 3, Key: firstField}, {Unit: linerate.Bytes}} {
		config.Shaping = at("1kB/s")
		_, err := linerate.NewSending(&sink{}, config)
		equal(t, "refused", err != nil, true)
	}
}
