package main

import (
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
)

// A captureTask is what -o or --to does with the input.
type captureTask struct {
	driver.Control
	run func(context.Context, io.Reader) (capture.Summary, error)
}

// filterTask is pcap -o.
func (o *pcapOptions) filterTask(rules udp.Rules, onDrop func(udp.Datagram, shaper.Reason), finishing *atomic.Bool) (captureTask, error) {
	filter, err := capture.NewFilter(rules, onDrop)
	if err != nil {
		return captureTask{}, cli.Usage(err)
	}
	filter.Port, filter.ReplyLink = o.port, o.link.ways[udp.Reply]
	return captureTask{filter, func(ctx context.Context, in io.Reader) (summary capture.Summary, err error) {
		// The files are created last, so that a mistake leaves old ones alone.
		r, err := capture.NewReader(in)
		if err != nil {
			return summary, err
		}
		var files captureFiles
		defer func() { err = cmp.Or(files.close(), err) }()
		forwarded, err := files.create("-o", o.output, r.Format())
		if err != nil {
			return summary, err
		}
		// A file that has only now been created may be the other one, by another name.
		if err := refuseOverlap(nil, o.captureOutputs()...); err != nil {
			return summary, err
		}
		dropped, err := files.create("--dropped", o.dropped, r.Format())
		if err != nil {
			return summary, err
		}
		finishing.Store(!slices.ContainsFunc(o.captureOutputs(), namedFile.canStall))
		return filter.Run(ctx, r, forwarded, dropped)
	}}, nil
}

// captureFiles is what has to be closed, in order.
type captureFiles []io.Closer

// create starts a capture in the input's format, or as its name asks. It returns
// nil for no path.
func (files *captureFiles) create(flag, path string, format capture.Format) (*capture.Writer, error) {
	switch path {
	case "":
		return nil, nil
	case "-":
		return capture.NewWriter(os.Stdout, format), nil
	}
	file, err := capture.Create(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	var out io.Writer = file
	name, zipped := strings.CutSuffix(strings.ToLower(path), ".gz")
	if zipped {
		zipper := gzip.NewWriter(file)
		out, *files = zipper, append(*files, zipper)
	}
	if *files = append(*files, file); strings.HasSuffix(name, ".pcapng") {
		format = capture.Pcapng
	}
	return capture.NewWriter(out, format), nil
}

func (files *captureFiles) close() (err error) {
	for _, file := range *files {
		err = cmp.Or(err, file.Close())
	}
	return err
}

// replayTask is pcap --to.
func (o *pcapOptions) replayTask(rules udp.Rules, onDrop func(udp.Datagram, shaper.Reason), finishing *atomic.Bool) (captureTask, error) {
	for _, flag := range []string{"drop", "queue", "max-delay", "textbook"} {
		if o.speed == capture.MaxSpeed && o.Given(flag) {
			return captureTask{}, cli.Usagef("--speed max and --%s contradict each other", flag).Hint("at --speed max the limit sets the pace, and nothing is dropped")
		}
	}
	addr, err := udpAddr("to", o.to)
	if err != nil {
		return captureTask{}, err
	}
	to, err := addr.Resolve(context.Background())
	if err != nil {
		return captureTask{}, cli.Failed(fmt.Errorf("--to: %w", err)).Hint("check the name, or give an IP address")
	}
	dropped := recording{flag: "--dropped", path: o.dropped}
	if err := dropped.check(); err != nil {
		return captureTask{}, err
	}
	replay, err := capture.NewReplay(capture.ReplayConfig{
		To: to, Rules: rules, Port: o.port, BothWays: o.bothWays,
		Speed: o.speed, Loops: cmp.Or(o.loop, capture.Forever), NoOffload: o.noOffload,
		OnNotice: func(err error) { report.Notice("%v", err) },
		OnStart: func() error {
			// The file is created last, so that a mistake leaves an old one alone.
			defer finishing.Store(true)
			return dropped.open()
		},
		OnLongGap: func(wait time.Duration) {
			report.Notice("the next datagram is due in %v: if its time is wrong, remove that frame or the one before, or use --speed max", wait.Round(time.Second))
		},
		OnDrop: func(d udp.Datagram, why shaper.Reason) {
			dropped.addDropped(time.Now(), d, why)
			onDrop(d, why)
		},
	})
	if err != nil {
		return captureTask{}, cli.Usage(err)
	}
	return captureTask{replay, func(ctx context.Context, in io.Reader) (capture.Summary, error) {
		defer report.QueueNotices()()
		defer dropped.close()
		return replay.Run(ctx, in)
	}}, nil
}

// speed is a factor, or "max".
func speed(to *float64) cli.Setter {
	return func(text string) error {
		if strings.EqualFold(text, "max") {
			*to = capture.MaxSpeed
			return nil
		}
		return cli.Factor(to)(text)
	}
}
