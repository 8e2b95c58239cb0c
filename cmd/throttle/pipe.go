package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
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
		o.selectors.flags(), o.limits.flags(), o.framingFlags(), o.times.flags(), o.logs.flags(), o.sharing.flags(), o.reports.flags(),
		o.output.flags(), cli.Flags{droppedFlag(&o.dropped)},
	)
}

func (o *pipeOptions) Run(paths []string) error {
	if err := refuseBareLimit(o.limits.config, paths); err != nil {
		return err
	}
	if o.dropped == "-" {
		return cli.Usagef("--dropped cannot be standard output").Hint("name a file, or /dev/stderr")
	}
	release, err := o.sharing.share(&o.Parsed, &o.limits.config)
	if err != nil {
		return err
	}
	defer release()
	config, err := o.pipeConfig()
	if err != nil {
		return err
	}
	o.selectors.readsTables = true
	trials, err := o.addSelectors(&config)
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
		watchDrops(&config, o.key, drops)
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
	j := &job{noun: o.pipeNoun(pipe), hasCost: o.Given("cost"), shaper: pipe, drops: drops, more: o.output.addTotals}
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
		end.Store(&pipeEnd{pipe.Remainder(), err != nil && !isDisorder(err)})
		o.output.close() // so that the totals have every refusal
		for _, t := range trials {
			t.end()
		}
		if errors.Is(err, syscall.EPIPE) && signalFollows(ctx) {
			return context.Cause(ctx)
		}
		return cmp.Or(o.explainPipeError(err), context.Cause(ctx))
	}
	o.sharing.watch(j, o.limits.drop)
	return o.reports.supervise(j)
}

// watchDrops connects a pipe to its notices.
func watchDrops(c *linerate.Config, keys *keyFinder, drops *report.DropNotices) {
	key := c.Key
	c.OnDrop = func(unit []byte, why shaper.Reason) {
		if drops.Note(why) && key != nil {
			drops.NoteKey(keys.find(unit))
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
	case o.selectors.isTable:
		return "row"
	case o.output.packetSize > 0:
		return "datagram"
	case o.recordStart != "":
		return "record"
	}
	return "line"
}
