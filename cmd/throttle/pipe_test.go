package main

import (
	"bytes"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

func TestTheTimeLeftGoesByTheLimits(t *testing.T) {
	ids := shaper.Cost{Units: 10_000, Bytes: 48_894}
	for _, c := range []struct {
		limits     string
		size, done shaper.Cost
		want       time.Duration
	}{
		{"20/s", ids, shaper.Cost{Units: 20, Bytes: 51}, 499 * time.Second},
		{"20/s 30/h", ids, shaper.Cost{Units: 20, Bytes: 51}, 9970 * 2 * time.Minute},
		{"20/s 10B/s", ids, shaper.Cost{Units: 2, Bytes: 4}, 4889 * time.Second},
		{"20/s,burst=9000", ids, shaper.Cost{Units: 20, Bytes: 51}, 50 * time.Second},
		{"1/s", shaper.Cost{Bytes: 1000}, shaper.Cost{Units: 2, Bytes: 20}, 98 * time.Second},
		{"unlimited", ids, shaper.Cost{Units: 20, Bytes: 51}, 0},
	} {
		config := shaper.Config{Block: true}
		for text := range strings.FieldsSeq(c.limits) {
			limit, _ := shaper.ParseLimit(text)
			config.Limits = append(config.Limits, limit)
		}
		limits, _, err := config.Resolve()
		if got := leastTimeLeft(shaper.Stats{Limits: limits, Forwarded: c.done}, c.size).Round(time.Second); got != c.want || err != nil {
			t.Errorf("%s: %v, %v; want %v", c.limits, got, err, c.want)
		}
	}
}

func TestLinesAreCountedOrEstimated(t *testing.T) {
	for text, want := range map[string]int64{"": 0, "a": 1, "a\n\n": 2, strings.Repeat("123456\n", 100_000) + "x": 100_001} {
		if got := linesIn(strings.NewReader("skip\n"+text), 5, int64(len(text)), '\n'); got != want {
			t.Errorf("%.20q: %d lines, want %d", text, got, want)
		}
	}
	large := bytes.Repeat([]byte(strings.Repeat("x", 99)+"\n"), 1_500_000)
	if got := linesIn(bytes.NewReader(large), 0, int64(len(large)), '\n'); got < 1_499_000 || got > 1_501_000 {
		t.Errorf("%d lines, want about 1,500,000", got)
	}
}

func TestLinesReachASocketInOrder(t *testing.T) {
	sink, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer sink.Close()
	output := outputFlags{to: sink.LocalAddr().String()}
	defer output.close()
	pipe, err := output.newPipe(nil, linerate.Config{Shaping: shaper.Config{Limits: []shaper.Limit{shaper.Unlimited()}}})
	if err != nil {
		t.Fatal(err)
	}
	// So few fit in the socket's buffer, however late they are read.
	input := strings.Repeat("x", 70_000) + "\n"
	for i := range 120 {
		input += fmt.Sprintln(i)
	}
	if err := pipe.Run(t.Context(), strings.NewReader(input)); err != nil {
		t.Fatal(err)
	}
	_ = sink.SetReadDeadline(time.Now().Add(30 * time.Second))
	for i, buf := 0, make([]byte, 100); i < 120; i++ {
		if n, err := sink.Read(buf); err != nil || string(buf[:n]) != fmt.Sprint(i) {
			t.Fatalf("datagram %d is %q, %v", i, buf[:n], err)
		}
	}
	if got := pipe.Stats().DroppedBy[linerate.ReasonTooLong]; got != 1 {
		t.Errorf("%d lines were too long, want 1", got)
	}
}
