package capture_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// queries opens a capture of one second: 90 datagrams from one client, and 10 from another.
func queries() *os.File {
	file, err := os.Open("../../testdata/queries.pcap")
	check(err)
	return file
}

func ExampleScan() {
	file := queries()
	defer file.Close()
	r, err := capture.NewReader(file)
	check(err)

	byClient := map[netip.Addr]int{}
	summary, err := capture.Scan(context.Background(), r, func(_ time.Time, d *capture.Datagram) { byClient[d.From.Addr()]++ })
	check(err)
	fmt.Println(summary.Datagrams, "datagrams from", len(byClient), "clients")
	// Output: 100 datagrams from 2 clients
}

func ExampleFilter() {
	file := queries()
	defer file.Close()
	r, err := capture.NewReader(file)
	check(err)

	limit, err := shaper.ParseLimit("20/min")
	check(err)
	filter, err := capture.NewFilter(udp.Rules{Config: shaper.Config{Limits: []shaper.Limit{limit}}, Key: udp.ByIP}, nil)
	check(err)
	_, err = filter.Run(context.Background(), r, capture.NewWriter(io.Discard, r.Format()), nil)
	check(err)
	fmt.Println(filter.Stats().Forwarded.Units, "kept")
	// Output: 30 kept
}

func ExampleReplay() {
	server, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(err)
	defer server.Close()
	file := queries()
	defer file.Close()

	replay, err := capture.NewReplay(capture.ReplayConfig{To: server.LocalAddr().(*net.UDPAddr).AddrPort(), Speed: 100})
	check(err)
	_, err = replay.Run(context.Background(), file)
	check(err)
	fmt.Println(replay.Stats().Forwarded.Units, "sent")
	// Output: 100 sent
}

func ExampleRecorder() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)

	recorder, err := capture.NewRecorder(filepath.Join(dir, "seen.pcap"), nil)
	check(err)
	recorder.Record(time.Now(), netip.MustParseAddrPort("192.0.2.1:4000"), netip.MustParseAddrPort("192.0.2.2:514"), []byte("hello"))
	fmt.Println(recorder.Close()) // an error would count the datagrams that the file lacks
	// Output: <nil>
}
