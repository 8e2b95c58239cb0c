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
	return cli.Flags{
		{Name: "unread", Arg: "N|unlimited", Group: cli.Lines, Set: cli.Value(&o.unread, parseUnread), Offer: cli.Words("unlimited"),
			Help: "how many lines may wait in the pipe for a reader that is behind (one burst, or 50 ms of the rate)"},
		to,
		{Name: "packet-size", Arg: "BYTES", Group: cli.Addresses, Needs: "to", Set: cli.ByteCount(&o.packetSize),
			Help: "send raw bytes, this many in each datagram"},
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

// check refuses the flags that the output would ignore.
func (o *outputFlags) check(given *cli.Parsed) error {
	for _, flag := range []string{"drop", "bytes", "to"} {
		if given.Given("unread") && given.Given(flag) {
			return cli.Usagef("--unread and --%s contradict each other", flag).Hint("--unread is for lines that wait for the reader of a pipe")
		}
	}
	for _, flag := range []string{"lines", "bytes", "null", "key", "pass", "record-start", "max-line", "time"} {
		if given.Given("packet-size") && given.Given(flag) {
			return cli.Usagef("--packet-size and --%s contradict each other", flag).Hint("--packet-size cuts the stream by size, and knows no lines")
		}
	}
	if given.Given("to") && given.Given("bytes") {
		return cli.Usagef("--to and --bytes contradict each other").Hint("to send raw bytes, give --packet-size")
	}
	return nil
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
		return nil, cli.Usagef("--unread needs standard output to be a pipe").Hint("leave it out: nothing waits unread in a file or a terminal")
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
