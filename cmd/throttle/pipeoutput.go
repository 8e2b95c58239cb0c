package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/udp"
)

// outputFlags say where a pipe's units go, and how far ahead of their reader.
type outputFlags struct {
	unread     int64
	to         string
	packetSize int64
	noOffload  bool

	sender *udp.Sender // once --to is open
}

func (o *outputFlags) flags() cli.Flags {
	to := toFlag(&o.to)
	to.Help = "send each line as a UDP datagram to PORT or HOST:PORT, not to standard output"
	to.Excludes, to.Why = []string{"bytes"}, "to send raw bytes, give --packet-size"
	return cli.Flags{
		{Name: "unread", Arg: "N|unlimited", Group: cli.Lines, Set: cli.Value(&o.unread, parseUnread), Offer: cli.Words("unlimited"),
			Excludes: []string{"drop", "bytes", "to"}, Why: "--unread is for lines that wait for the reader of a pipe",
			Help: "how many lines may wait in the pipe for a reader that is behind (no more once one has waited 50 ms)"},
		to,
		{Name: "packet-size", Arg: "BYTES", Group: cli.Addresses, Needs: "to", Set: cli.ByteCount(&o.packetSize),
			Excludes: []string{"lines", "bytes", "null", "key", "pass", "record-start", "max-line", "time"},
			Why:      "--packet-size cuts the stream by size, and knows no lines",
			Help:     "send raw bytes, this many in each datagram"},
		noOffloadFlag(&o.noOffload),
	}
}

func parseUnread(text string) (int64, error) {
	if text == "unlimited" {
		return linerate.UnreadUnlimited, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 1 {
		return 0, errors.New("write a number of lines, 1 or more, or unlimited")
	}
	return n, nil
}

func noticeNoRead() {
	report.Notice("waiting for the output to be read; if its reader starts only after throttle ends, add --unread unlimited")
}

// newPipe returns a pipe to stdout or to --to. Call close afterwards, even if it fails.
func (o *outputFlags) newPipe(stdout io.Writer, config linerate.Config) (pipe *linerate.Pipe, err error) {
	if o.to == "" {
		pipe, err = linerate.New(stdout, config)
	} else if err = o.dial(); err != nil {
		return nil, err
	} else {
		pipe, err = linerate.NewSending(o.sender, config)
	}
	switch {
	case errors.Is(err, linerate.ErrNotAPipe):
		return nil, cli.Usagef("--unread needs standard output to be a pipe").Hint("leave it out: only a pipe can tell what has been read")
	case err != nil:
		return nil, explainStoreError(err, cli.Usage(err))
	}
	return pipe, nil
}

func (o *outputFlags) dial() error {
	addr, err := udpAddr("to", o.to)
	if err != nil {
		return err
	}
	o.sender, err = udp.Dial(context.Background(), udp.SenderConfig{
		To: addr, NoOffload: o.noOffload,
		Notice: func(err error) { report.Notice("%v", err) },
	})
	if err != nil {
		return cli.Failed(fmt.Errorf("--to: %w", err))
	}
	return nil
}

func (o *outputFlags) close() {
	if o.sender != nil {
		_ = o.sender.Close() // never fails
	}
}

func (o *outputFlags) addTotals(t *report.Totals) {
	if o.sender != nil {
		t.Refusals = new(o.sender.Refusals())
	}
}
