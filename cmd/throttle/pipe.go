package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

var pipeCommand = cli.Command{
	Usage:   "--rate LIMIT [flags] [FILE...]",
	Summary: "hold lines or bytes to a rate",
	About: `Copy the FILEs, or standard input, to standard output at a steady rate. The
excess waits, and nothing is lost, unless --drop is given.`,
	Examples: `  tail -f app.log | throttle --rate 100/s
  throttle --rate 8Mbit/s --progress backup.tar | ssh host 'cat > backup.tar'
  throttle --rate 10/s --rate 1000/h ids.txt
  tail -f metrics.txt | throttle --rate 5000/s --to 8125
  tail -f app.log | throttle --rate 50/s --drop --pass ERROR --dropped rest.log
  throttle --rate 5/min --drop --key field:1 --time auto access.log`,
	Common:   []string{"rate", "drop", "key", "progress", "stats"},
	Operands: cli.Files,
	New:      func() cli.Options { return new(pipeOptions) },
}

type pipeOptions struct {
	lineFlags
	output  outputFlags
	sharing sharingFlags
	reports reportFlags
	dropped string
}

func (o *pipeOptions) Flags() cli.Flags {
	return slices.Concat(
		o.selectors.flags(), o.limits.flags(), o.framingFlags(), o.times.flags(), o.logFlags(), o.sharing.flags(), o.reports.flags(),
		o.output.flags(), cli.Flags{droppedFlag(&o.dropped)},
	).Edit(func(f *cli.Flag) {
		f.Needs, f.Why = "drop", "without --drop a pipe waits, and loses nothing"
	}, "queue", "max-delay", "textbook", "summary")
}

func (o *pipeOptions) Run(paths []string) error {
	if err := refuseBareLimit(o.limits.config, paths); err != nil {
		return err
	}
	if err := o.sharing.share(&o.limits.config); err != nil {
		return err
	}
	defer o.sharing.close()
	o.selectors.readsTables = true
	config, err := o.pipeConfig()
	if err != nil {
		return err
	}
	drops := report.NewDropNotices(o.reports.quiet)
	if o.reports.quiet {
		config.OnTimeJump, config.OnStrayTime, config.OnUnsortedTime = nil, nil, nil
	} else {
		config.OnNoRead = noticeNoRead
	}
	if !o.reports.quiet || o.reports.control != "" { // ctl status names the keys that lose most
		watchDrops(&config, o.selectors.keyFunc(false), drops)
	}
	// The file is created last, so that a mistake leaves none behind.
	dropped := droppedFile{path: o.dropped}
	if o.dropped != "" {
		config.Dropped = &dropped
	}
	config.Unread, config.PacketSize = o.output.unread, o.output.packetSize
	defer o.output.close()
	pipe, err := o.output.newPipe(o.reports.progress.pipeOutput(), config)
	if err != nil {
		return err
	}

	if len(paths) == 0 {
		paths = []string{"-"}
	}
	inputs, err := checkInputs(paths)
	if err != nil {
		return err
	}
	if err := refuseOverlap(inputs, standard("standard output", os.Stdout), fileAt(o.dropped), o.sharing.storeFile()); err != nil {
		return err
	}
	o.reports.progress.expect(paths, &config, pipe.Unit())
	j := &job{noun: o.pipeNoun(pipe), lacksCost: !o.Given("cost"), shaper: pipe, drops: drops, more: o.output.addTotals}
	j.rateFor = &o.limits.rateFor
	if o.dropped != "" {
		dropped.ending = lineEnding(pipe, &config)
		j.reopens = append(j.reopens, dropped.reopen)
	}
	var end atomic.Pointer[pipeEnd]
	j.stopped = func() {
		for _, line := range describeStop(j.totals(), end.Load(), paths, o.dropped) {
			report.Notice("%s", line)
		}
	}
	j.run = func(ctx context.Context) (err error) {
		if o.dropped != "" {
			if err := dropped.open(); err != nil {
				return fmt.Errorf("--dropped: %w", err)
			}
			defer func() { err = cmp.Or(err, dropped.close()) }()
		}
		j.finishing.Store(true)
		err = pipe.RunAll(ctx, opened(ctx, paths))
		end.Store(&pipeEnd{pipe.Remainder(), err != nil && !isDisorder(err), o.output.to != ""})
		o.output.close() // so that the totals have every refusal
		o.selectors.endTrials()
		if errors.Is(err, syscall.EPIPE) && signalFollows(ctx) {
			return context.Cause(ctx)
		}
		return cmp.Or(o.explainPipeError(err), context.Cause(ctx))
	}
	o.sharing.watch(j, o.limits.drop)
	return o.reports.supervise(j)
}

// watchDrops connects a pipe to its notices. FindKey must suit any goroutine.
func watchDrops(c *linerate.Config, findKey func([]byte) []byte, drops *report.DropNotices) {
	key := c.Key
	c.OnDrop = func(unit []byte, why shaper.Reason) {
		if drops.Note(why) && key != nil {
			drops.NoteKey(findKey(unit))
		}
	}
	if key != nil && !c.Drop {
		c.Key = func(unit []byte) []byte {
			drops.Arm() // with no drops, only this would bring the notice about --max-keys
			return key(unit)
		}
	}
}

// lineEnding is empty for raw bytes and packets.
func lineEnding(pipe *linerate.Pipe, c *linerate.Config) []byte {
	switch {
	case pipe.Unit() == linerate.Bytes || c.PacketSize > 0:
		return nil
	case c.Null:
		return []byte{0}
	}
	return []byte{'\n'}
}

func (o *pipeOptions) pipeNoun(pipe *linerate.Pipe) string {
	switch {
	case pipe.Unit() == linerate.Bytes:
		return "byte"
	case o.selectors.table != nil:
		return "row"
	case o.output.packetSize > 0:
		return "datagram"
	case o.recordStart != "":
		return "record"
	}
	return "line"
}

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
