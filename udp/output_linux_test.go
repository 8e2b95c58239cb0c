package udp

import (
	"bytes"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/throttle/throttle/linerate"
)

func TestStalledReaderOfARealPipeFindsOneBurst(t *testing.T) {
	reader, writer, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(writer.Close(), reader.Close())) }) // after the relay has ended
	relay := start(t, Config{Listen: Addr{Host: "127.0.0.1"}, Requests: limited(t, "100/s,token,burst=20"), Output: linerate.NewLineWriter(writer)})
	client, began := newPeer(t, anyPort), time.Now()
	await(t, relay, func(s Stats) bool {
		client.send(relay.Addr(), "line")
		return s.Requests.Forwarded.Units >= 20 && time.Since(began) > 700*time.Millisecond
	})
	found := make([]byte, 64<<10)
	n, err := reader.Read(found)
	must(t, err)
	// The limit alone would pass 90. A busy machine is slow to see that the reader is late.
	if lines := bytes.Count(found[:n], []byte("\n")); lines > 55 {
		t.Errorf("the reader found %d lines", lines)
	}
}
