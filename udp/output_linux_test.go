package udp

import (
	"bytes"
	"io"
	"os"
	"testing"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/unread"
)

func TestStalledReaderFindsOnlyWhatTheLimitAllows(t *testing.T) {
	for limit, want := range map[string]struct {
		most int
		why  shaper.Reason
	}{
		"100/s":       {100, shaper.ReasonSend},
		"100/s,leaky": {5, shaper.ReasonQueue},
	} {
		t.Run(limit, func(t *testing.T) {
			reader, writer, err := os.Pipe()
			must(t, err)
			defer reader.Close()
			relay := start(t, Config{Listen: Addr{Host: "127.0.0.1"}, Requests: limited(t, limit), Output: linerate.NewLineWriter(writer)})
			client := newPeer(t, anyPort)
			client.send(relay.Addr(), "first")
			await(t, relay, func(s Stats) bool { return s.Requests.Forwarded.Units == 1 })
			time.Sleep(unread.Time) // from then on, the reader is late
			began := time.Now()
			await(t, relay, func(s Stats) bool {
				client.send(relay.Addr(), "line")
				return s.Requests.DroppedBy[want.why] > 0 && time.Since(began) > 400*time.Millisecond
			})
			found := make([]byte, 64<<10)
			n, err := reader.Read(found)
			must(t, err)
			first := bytes.Count(found[:n], []byte("\n"))
			if first != want.most {
				t.Errorf("the reader found %d lines", first)
			}

			await(t, relay, func(s Stats) bool {
				client.send(relay.Addr(), "line")
				return s.Requests.Forwarded.Units > int64(want.most)
			})
			must(t, relay.Close())
			must(t, writer.Close())
			rest, err := io.ReadAll(reader)
			must(t, err)
			equal(t, "lines read", int64(first+bytes.Count(rest, []byte("\n"))), relay.Stats().Requests.Forwarded.Units)
		})
	}
}
