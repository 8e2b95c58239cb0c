package udp

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

func TestOutputGetsEachDatagramAsALine(t *testing.T) {
	var out bytes.Buffer
	relay := listen(t, Config{Listen: Addr{Host: "127.0.0.1"}, Output: linerate.NewLineWriter(&out), DrainTime: testTimeout})
	client, large := newPeer(t, anyPort), pattern(1, 60000)+"."
	for _, payload := range []string{"bare", "ended\n", "", "two\nlines", large} {
		client.send(relay.Addr(), payload)
	}
	equal(t, "forwarded", finish(t, relay, 5).Requests.Forwarded.Units, 5)
	if out.String() != "bare\nended\n\ntwo\nlines\n"+large+"\n" {
		t.Errorf("the output is %.60q", out.String())
	}
}

func TestStalledOutputHoldsExactlyWhatCountsAsForwarded(t *testing.T) {
	reader, writer, err := os.Pipe()
	must(t, err)
	defer reader.Close()
	relay := start(t, Config{Listen: Addr{Host: "127.0.0.1"}, Output: linerate.NewLineWriter(writer)})
	client, line := newPeer(t, anyPort), string(bytes.Repeat([]byte{'x'}, 999))
	await(t, relay, func(s Stats) bool {
		client.send(relay.Addr(), line)
		return s.Requests.DroppedBy[shaper.ReasonSend] > 0
	})
	must(t, relay.Close())
	must(t, writer.Close())
	got, err := io.ReadAll(reader)
	must(t, err)
	stats := relay.Stats().Requests
	equal(t, "bytes in the pipe", int64(len(got)), 1000*stats.Forwarded.Units)
	equal(t, "queued", stats.Queued.Units, 0)
}

func TestOutputErrorEndsServe(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	relay := listen(t, Config{Listen: Addr{Host: "127.0.0.1"}, Output: linerate.NewLineWriter(writer)})
	newPeer(t, anyPort).send(relay.Addr(), "hello")
	if err := relay.Serve(t.Context()); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Serve returned %v", err)
	}
	must(t, relay.Close())
	equal(t, "dropped", relay.Stats().Requests.DroppedBy[shaper.ReasonSend], 1)
}
