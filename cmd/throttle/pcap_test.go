package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/udp/capture"
)

// recordQueries writes ten datagrams, 10 ms apart, from two loopback clients.
func recordQueries(t *testing.T) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "in.pcap")
	recorder, err := capture.NewRecorder(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	clients := []netip.AddrPort{netip.MustParseAddrPort("127.0.0.2:4000"), netip.MustParseAddrPort("[::1]:4000")}
	for i := range 10 {
		at := time.Unix(1_700_000_000, int64(i)*10_000_001)
		recorder.Record(at, clients[i%2], netip.MustParseAddrPort("127.0.0.1:9"), fmt.Appendf(nil, "query %d", i))
	}
	if err := recorder.Close(); err != nil {
		t.Fatal(err)
	}
	return path
}

func pcapTotals(t *testing.T, args ...string) (got report.Totals) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "throttle", append([]string{"pcap", "-q", "--stats=json"}, args...)...).CombinedOutput()
	if err != nil || json.Unmarshal(out, &got) != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return got
}

func TestPcapReplaysToASocket(t *testing.T) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	dropped := filepath.Join(t.TempDir(), "dropped.pcap")
	got := pcapTotals(t, recordQueries(t), "-r", "6/day", "-k", "ip", "--to", conn.LocalAddr().String(), "--speed", "10", "--loop", "2", "--dropped", dropped)
	if saved := pcapTotals(t, dropped, "-r", "unlimited", "-o", os.DevNull); got.Forwarded != 12 || got.Dropped != 8 || saved.Received != 8 {
		t.Fatalf("got %+v, and saved %d", got, saved.Received)
	}
	bySocket, buffer := map[netip.AddrPort]string{}, make([]byte, 100)
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	for range got.Forwarded {
		n, from, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			t.Fatal(err)
		}
		bySocket[from] += string(buffer[n-1 : n])
	}
	for _, digits := range bySocket {
		if digits != "024680" && digits != "135791" {
			t.Errorf("by socket: %v", bySocket)
		}
	}
}

func TestAReplayNeedsNoRateAndSaysWhatItLeavesOut(t *testing.T) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	in := recordQueries(t)
	recorder, err := capture.NewRecorder(in, nil)
	if err != nil {
		t.Fatal(err)
	}
	recorder.Record(time.Unix(1_700_000_001, 0), netip.MustParseAddrPort("127.0.0.1:9"), netip.MustParseAddrPort("127.0.0.2:4000"), []byte("answer"))
	if err := recorder.Close(); err != nil {
		t.Fatal(err)
	}
	args := []string{in, "--to", conn.LocalAddr().String(), "--speed", "max"}
	out, err := exec.CommandContext(t.Context(), "throttle", append([]string{"pcap", "--stats"}, args...)...).CombinedOutput()
	if err != nil || !bytes.Contains(out, []byte("left out 1 datagram")) || !bytes.Contains(out, []byte("forwarded 10 ")) {
		t.Errorf("%v: %s", err, out)
	}
	if got := pcapTotals(t, append(args, "--both-ways")...); got.Forwarded != 11 {
		t.Errorf("both ways: %+v", got)
	}
}

func TestTsharkReadsWhatWeWrite(t *testing.T) {
	if _, err := exec.LookPath("tshark"); err != nil {
		t.Skip("tshark is not installed")
	}
	in := recordQueries(t)
	for _, name := range []string{"out.pcap", "out.pcapng.gz"} {
		out := filepath.Join(t.TempDir(), name)
		pcapTotals(t, in, "-r", "1/s,leaky", "-k", "ip", "-o", out)
		listing, err := exec.CommandContext(t.Context(), "tshark", "-n", "-r", out, "-o", "udp.check_checksum:TRUE",
			"-T", "fields", "-E", "separator=,", "-e", "frame.time_epoch", "-e", "ip.src", "-e", "ipv6.src", "-e", "udp.checksum.status").Output()
		want := strings.Join([]string{
			"1700000000.000000000,127.0.0.2,,1", "1700000000.010000001,,::1,1",
			"1700000001.000000000,127.0.0.2,,1", "1700000001.010000001,,::1,1",
		}, "\n")
		if err != nil || string(bytes.TrimSpace(listing)) != want {
			t.Errorf("%s: %v\n%s", name, err, listing)
		}
	}
}
