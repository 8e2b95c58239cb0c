package capture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/gopacket/pcapgo"
)

var (
	client4 = netip.MustParseAddrPort("192.0.2.1:4000")
	server4 = netip.MustParseAddrPort("192.0.2.53:53")
	client6 = netip.MustParseAddrPort("[2001:db8::1]:4000")
	server6 = netip.MustParseAddrPort("[2001:db8:1::53]:53")
	epoch   = time.Unix(1_700_000_000, 0)
)

// A fakeDisk holds up to room bytes, and blocks writes while stall is open.
type fakeDisk struct {
	mu    sync.Mutex
	data  []byte
	room  int
	stall chan struct{}
}

func (d *fakeDisk) Write(p []byte) (int, error) {
	if d.stall != nil {
		<-d.stall
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	n := min(len(p), d.room-len(d.data))
	d.data = append(d.data, p[:n]...)
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func (d *fakeDisk) Truncate(size int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.data = d.data[:size]
	return nil
}

func (d *fakeDisk) Seek(offset int64, _ int) (int64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return int64(len(d.data)) + offset, nil
}

func (*fakeDisk) SetWriteDeadline(time.Time) error { return nil }
func (*fakeDisk) Close() error                     { return nil }

func (d *fakeDisk) records(t *testing.T) int {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	r, err := pcapgo.NewReader(bytes.NewReader(d.data))
	for n := 0; err == nil; n++ {
		if _, _, err = r.ZeroCopyReadPacketData(); errors.Is(err, io.EOF) {
			return n
		}
	}
	t.Fatal(err)
	return 0
}

// onesComplementSum is all ones over data whose checksum is right.
func onesComplementSum(parts ...[]byte) uint16 {
	data := append(bytes.Join(parts, nil), 0)
	sum := 0
	for ; len(data) >= 2; data = data[2:] {
		sum += int(binary.BigEndian.Uint16(data))
		sum = sum&0xffff + sum>>16
	}
	return uint16(sum)
}

func checkChecksums(t *testing.T, packet []byte) {
	t.Helper()
	addresses, udp := packet[12:20], packet[20:]
	if packet[0]>>4 == 6 {
		addresses, udp = packet[8:40], packet[40:]
	} else if onesComplementSum(packet[:20]) != 0xffff {
		t.Errorf("bad IPv4 checksum in % x", packet[:20])
	}
	if onesComplementSum(addresses, []byte{0, 17}, udp[4:6], udp) != 0xffff || udp[6]|udp[7] == 0 {
		t.Errorf("bad UDP checksum in % x", udp[:8])
	}
}

func TestEveryChecksumIsValidAndNoneIsZero(t *testing.T) {
	e := newEncoder()
	for _, ends := range [][2]netip.AddrPort{{client4, server4}, {client6, server6}, {client4, server6}} {
		for word := range 1 << 16 { // one of these sums to zero
			packet, err := e.encode(ends[0], ends[1], []byte{byte(word >> 8), byte(word), 'x'})
			if err != nil {
				t.Fatal(err)
			}
			checkChecksums(t, packet)
		}
	}
}

func TestRecorderWritesAPrivateFileWithNanosecondTimes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.pcap")
	if err := os.WriteFile(path, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	recorder, err := NewRecorder(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	sizes := []int{0, 1, maxIPv4Payload, maxIPv4Payload + 20}
	for i, size := range sizes {
		recorder.Record(epoch.Add(time.Duration(i)), client4, server4, bytes.Repeat([]byte{'x'}, size))
	}
	if err := recorder.Close(); err != nil {
		t.Fatal(err)
	}
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("mode is %v", info.Mode())
	}
	data, _ := os.ReadFile(path)
	r, err := pcapgo.NewReader(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	for i, size := range sizes {
		packet, info, err := r.ReadPacketData()
		if err != nil || info.Timestamp.Sub(epoch) != time.Duration(i) || !bytes.HasSuffix(packet, bytes.Repeat([]byte{'x'}, size)) {
			t.Fatalf("record %d: %d bytes at %v, %v", i, len(packet), info.Timestamp, err)
		}
		checkChecksums(t, packet)
	}
}

func TestRecorderFlushesWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &fakeDisk{room: 1 << 20, data: bytes.Clone(recordingHeader)}
		recorder := newRecorder("out", &recordFile{disk: d, packets: newEncoder()}, nil)
		for want := range 3 {
			time.Sleep(time.Second)
			if got := d.records(t); got != want {
				t.Errorf("%d records, want %d", got, want)
			}
			recorder.Record(epoch, client4, server4, nil)
		}
		if err := recorder.Close(); err != nil || d.records(t) != 3 {
			t.Errorf("%d records after Close, %v", d.records(t), err)
		}
	})
}

func TestRecorderReportsAFullDiskAndResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &fakeDisk{room: 1000}
		notices := make(chan error, 10)
		recorder := newRecorder("out", &recordFile{disk: d, packets: newEncoder()}, func(err error) { notices <- err })
		for _, size := range []int{10, 2000, 10} {
			recorder.Record(epoch, client4, server4, make([]byte, size))
			time.Sleep(time.Second)
		}
		if err := <-notices; !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("notice: %v", err)
		}
		if err := recorder.Close(); err == nil || !strings.Contains(err.Error(), "lacks 1 of") || d.records(t) != 2 {
			t.Errorf("%d records, %v", d.records(t), err)
		}
	})
}

func TestRecorderNeverWaitsForASlowDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &fakeDisk{room: 1 << 30, stall: make(chan struct{})}
		notices := make(chan error, 10)
		recorder := newRecorder("out", &recordFile{disk: d, packets: newEncoder()}, func(err error) { notices <- err })
		const sent = 400
		payload := make([]byte, 60_000)
		synctest.Wait()
		for range sent {
			recorder.Record(epoch, client4, server4, payload)
		}
		if err := <-notices; !errors.Is(err, errTooSlow) {
			t.Errorf("notice: %v", err)
		}
		close(d.stall)
		if err := recorder.Close(); err == nil || d.records(t)+recorder.lost != sent {
			t.Errorf("%d records and %d lost of %d, %v", d.records(t), recorder.lost, sent, err)
		}
	})
}

// This is on the real clock, as a fake one stands still while the timer waits for a lock.
func TestABlockingRecorderLosesNothingToASlowDisk(t *testing.T) {
	d := &fakeDisk{room: 1 << 30, stall: make(chan struct{})}
	recorder := newRecorder("out", &recordFile{disk: d, packets: newEncoder()}, nil)
	recorder.BlockWhenFull()
	time.AfterFunc(100*ms, func() { close(d.stall) })
	const sent = 600
	payload := make([]byte, 60_000)
	for range sent {
		recorder.Record(epoch, client4, server4, payload)
	}
	if err := recorder.Close(); err != nil || d.records(t) != sent {
		t.Errorf("%d records of %d, %v", d.records(t), sent, err)
	}
}

func TestEveryCloseOfARecorderWaitsAndGivesTheSameResult(t *testing.T) {
	d := &fakeDisk{room: 0, stall: make(chan struct{})}
	recorder := newRecorder("out", &recordFile{disk: d, packets: newEncoder()}, nil)
	recorder.Record(epoch, client4, server4, nil)
	results := make(chan error)
	for range 2 {
		go func() { results <- recorder.Close() }()
	}
	select {
	case err := <-results:
		t.Fatalf("Close returned %v during the write", err)
	case <-time.After(50 * time.Millisecond):
	}
	close(d.stall)
	for _, err := range []error{<-results, <-results, recorder.Close()} {
		if !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("Close returned %v", err)
		}
	}
}

func TestARecorderThatFallsBehindHoldsOnlyItsBacklog(t *testing.T) {
	liveHeap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for _, size := range []int{0, 1200, 60_000} {
		before := liveHeap()
		d := &fakeDisk{stall: make(chan struct{})}
		recorder := newRecorder("out", &recordFile{disk: d, packets: newEncoder()}, nil)
		payload := make([]byte, size)
		for range 2 * maxChunks * chunkSize / (packedHeaderSize + size) {
			recorder.Record(epoch, client4, server4, payload)
		}
		if held := liveHeap() - before; held > 17<<20 {
			t.Errorf("with payloads of %d bytes it holds %d", size, held)
		}
		close(d.stall)
		if err := recorder.Close(); err == nil {
			t.Error("Close reports no loss")
		}
	}
}

func recordTo(t *testing.T, path, payloads string) {
	t.Helper()
	recorder, err := NewRecorder(path, nil)
	must(t, err)
	for _, payload := range []byte(payloads) {
		recorder.Record(epoch, client4, server4, []byte{payload})
	}
	must(t, recorder.Close())
}

func TestRecorderAddsToARecordingWhereverItWasCut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.pcap")
	const recordSize = pcapRecordSize + ipv4HeaderSize + udpHeaderSize + 1
	for size := pcapHeaderSize; size <= pcapHeaderSize+2*recordSize; size++ {
		must(t, os.WriteFile(path, nil, 0o600))
		recordTo(t, path, "ab")
		must(t, os.Truncate(path, int64(size)))
		recordTo(t, path, "")
		recordTo(t, path, "c")
		file, err := os.ReadFile(path)
		must(t, err)
		want := []string{"c@0", "a@0 c@0", "a@0 b@0 c@0"}[(size-pcapHeaderSize)/recordSize]
		if got := story(mustRead(t, file)); got != want {
			t.Errorf("cut at %d: got %s, want %s", size, got, want)
		}
	}
}

func TestRecorderLeavesOtherFilesAlone(t *testing.T) {
	for name, content := range map[string][]byte{
		"text":              []byte("x\n"),
		"tcpdump's":         pcapOf(linkEthernet, ethernet(0x0800, hello)),
		"pcapng":            sectionBlock(little),
		"gzipped":           zipped(timed(0)),
		"ours, but damaged": append(timed(0), bytes.Repeat([]byte{0xff}, 100)...),
	} {
		path := filepath.Join(t.TempDir(), "precious")
		must(t, os.WriteFile(path, content, 0o644))
		_, err := NewRecorder(path, nil)
		after, _ := os.ReadFile(path)
		if !errors.Is(err, ErrForeignFile) && !errors.As(err, new(*ReadError)) || !bytes.Equal(after, content) {
			t.Errorf("%s: %v, and the file is now %q", name, err, after)
		}
	}
}

func payloadsIn(t *testing.T, path string) (payloads []string) {
	t.Helper()
	file, err := os.ReadFile(path)
	must(t, err)
	for _, f := range mustRead(t, file) {
		payloads = append(payloads, string(f.data[ipv4HeaderSize+udpHeaderSize:]))
	}
	return payloads
}

func TestReopeningUnderTrafficLosesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.pcap")
	recorder, err := NewRecorder(path, nil)
	must(t, err)
	var sent, got []string
	for round := range 5 {
		var sender sync.WaitGroup
		sender.Go(func() {
			for range 1000 {
				sent = append(sent, fmt.Sprintf("%1000d", len(sent)))
				recorder.Record(epoch, client4, server4, []byte(sent[len(sent)-1]))
			}
		})
		reopen(t, recorder, true) // nothing has moved
		old := fmt.Sprint(path, round)
		must(t, os.Rename(path, old))
		reopen(t, recorder, true)
		got = append(got, payloadsIn(t, old)...) // it is complete at once
		sender.Wait()
	}
	must(t, recorder.Close())
	if got = append(got, payloadsIn(t, path)...); !slices.Equal(got, sent) {
		t.Errorf("the files have %d of %d datagrams, or another order", len(got), len(sent))
	}
}

func reopen(t *testing.T, r *Recorder, commit bool) {
	t.Helper()
	finish, err := r.Reopen()
	must(t, err)
	finish(commit)
}

func TestAReopenThatFailsOrIsNotCommittedChangesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.pcap")
	recorder, err := NewRecorder(path, nil)
	must(t, err)
	must(t, os.Rename(path, path+".1"))
	reopen(t, recorder, false)
	must(t, os.WriteFile(path, []byte("precious"), 0o600))
	if _, err := recorder.Reopen(); !errors.Is(err, ErrForeignFile) {
		t.Errorf("got %v", err)
	}
	recorder.Record(epoch, client4, server4, []byte("a"))
	must(t, recorder.Close())
	if got := payloadsIn(t, path+".1"); len(got) != 1 {
		t.Errorf("the old file has %q", got)
	}
}

func TestARecordingThatIsEmptiedGetsItsHeaderAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &fakeDisk{room: 1000}
		recorder := newRecorder("out", &recordFile{disk: d, packets: newEncoder()}, nil)
		recorder.Record(epoch, client4, server4, nil)
		time.Sleep(time.Second)
		must(t, d.Truncate(0)) // as logrotate's copytruncate does
		recorder.Record(epoch, client4, server4, nil)
		if err := recorder.Close(); err != nil || d.records(t) != 1 {
			t.Errorf("%d records, %v", d.records(t), err)
		}
	})
}

// A file is refused and left alone, or gains the record.
func FuzzAddToRecording(f *testing.F) {
	f.Add(timed(0, ms))
	f.Add(timed(0, ms)[:80])
	f.Fuzz(func(t *testing.T, before []byte) {
		path := filepath.Join(t.TempDir(), "out.pcap")
		must(t, os.WriteFile(path, before, 0o600))
		recorder, refusal := NewRecorder(path, nil)
		if refusal == nil {
			recorder.Record(epoch, client4, server4, []byte("hello"))
			must(t, recorder.Close())
		}
		after, err := os.ReadFile(path)
		must(t, err)
		if refusal != nil && !bytes.Equal(after, before) || refusal == nil && !bytes.HasSuffix(after, hello) {
			t.Fatalf("%v, and the file is % x", refusal, after)
		}
	})
}
