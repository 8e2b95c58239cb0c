package main

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/timeline"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
)

var pcapCommand = cli.Command{
	Name:    "pcap",
	Usage:   "FILE [--rate LIMIT] (-o FILE | --to ADDR) [flags]",
	Summary: "apply a limit to a packet capture, or replay one",
	About: `Judge the UDP datagrams of a capture as the relay would. With -o, write what
passes, with its departure times, on the capture's own clock and at full speed.
With --to, send the requests there in real time, a socket for each flow.
FILE is pcap or pcapng, gzipped or not, or - for standard input.`,
	Examples: `  throttle pcap dns.pcap --port 53 --rate 50/s --key ip -o kept.pcap --dropped lost.pcap
  throttle pcap call.pcapng --rate 2Mbit/s --queue 100 -o shaped.pcapng --stats
  throttle pcap call.pcap --latency 80ms --jitter 20ms --loss 2% -o bad.pcap
  throttle pcap syslog.pcap --to 5514 --speed 10
  throttle pcap dns.pcap --rate 100000/s --to 5353 --speed max --loop 0`,
	Common:   []string{"rate", "output", "to", "key", "stats"},
	Operands: cli.Files,
	New:      func() cli.Options { return &pcapOptions{speed: 1, loop: 1} },
}

type pcapOptions struct {
	datagramFlags
	reports reportFlags

	output, dropped string
	to              string
	port            uint16
	bothWays        bool
	noOffload       bool
	speed           float64
	loop            int
}

func (o *pcapOptions) Flags() cli.Flags {
	return slices.Concat(o.flags(), o.reports.flags().Only("quiet", "stats"), cli.Flags{
		{Name: "output", Short: "o", Arg: "FILE", Group: cli.Addresses, Set: cli.Text(&o.output), Offer: cli.Files,
			Excludes: []string{"to"}, Why: "-o shapes offline, and --to replays in real time",
			Help: "write the shaped capture here (- for stdout)"},
		toFlag(&o.to),
		{Name: "port", Arg: "N", Group: cli.Addresses, Set: cli.Value(&o.port, parsePort),
			Help: "judge or replay only the datagrams to this port"},
		noOffloadFlag(&o.noOffload),
		droppedFlag(&o.dropped),
		{Name: "speed", Arg: "FACTOR", Group: cli.Replay, Needs: "to", Set: speed(&o.speed),
			Help: "replay this many times as fast (1); max goes as fast as the limit allows, and drops nothing"},
		{Name: "loop", Arg: "N", Group: cli.Replay, Needs: "to", Set: cli.Int(&o.loop, 0),
			Help: "replay N times, or without end if N is 0 (1)"},
		{Name: "both-ways", Group: cli.Replay, Needs: "to", Set: cli.Bool(&o.bothWays),
			Help: "replay replies too, and not only the side of each conversation that spoke first"},
	}).Edit(func(f *cli.Flag) {
		f.Excludes, f.Why = []string{"speed max"}, "at --speed max the limit sets the pace, and nothing is dropped"
	}, "drop", "queue", "max-delay", "textbook")
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("a port is a number from 1 to 65535")
	}
	return uint16(port), nil
}

func (o *pcapOptions) Run(paths []string) error {
	if err := o.checkPcapUsage(paths); err != nil {
		return err
	}
	if o.to != "" {
		o.makeRateOptional()
		o.link.oneWay = true
	}
	rules, err := o.datagramRules()
	if err != nil {
		return err
	}
	inputs, err := checkInputs(paths)
	if err != nil {
		return err
	}
	outputs := o.captureOutputs()
	if err := cmp.Or(refuseOverlap(inputs, outputs...), refuseSharedPipe(outputs)); err != nil {
		return err
	}
	j := &job{noun: "datagram", drops: report.NewDropNotices(o.reports.quiet), savedIn: o.dropped}
	newTask := o.filterTask
	if o.to != "" {
		newTask = o.replayTask
	}
	task, err := newTask(j, rules)
	if err != nil {
		return err
	}
	j.run = func(ctx context.Context) error {
		o.announce()
		o.link.announceSeed()
		defer o.selectors.endTrials()
		err := withInput(paths[0], func(in io.Reader) error {
			summary, err := task(ctx, in)
			o.noteSummary(summary)
			return explainCaptureError(inputs[0].name, err)
		})
		return cmp.Or(context.Cause(ctx), err)
	}
	return o.reports.supervise(j)
}

func (o *pcapOptions) checkPcapUsage(paths []string) error {
	switch {
	case len(paths) == 0:
		return cli.Usagef("no capture given").Hint("name a pcap or pcapng file, or - for standard input")
	case len(paths) > 1:
		return cli.Usagef("pcap takes one capture, and %q is a second", paths[1]).Hint("name the output with -o; mergecap joins captures")
	case o.output == "" && o.to == "":
		return cli.Usagef("no output given").Hint("write a capture with -o FILE, or replay with --to ADDR")
	case o.output == "-" && isTerminal(os.Stdout):
		return cli.Usagef("a capture is no text for a terminal").Hint("give -o a file, or pipe it to tcpdump -n -r -")
	}
	return nil
}

func (o *pcapOptions) captureOutputs() []namedFile {
	if o.output == "-" {
		return []namedFile{standard("standard output", os.Stdout), fileAt(o.dropped)}
	}
	return []namedFile{fileAt(o.output), fileAt(o.dropped)}
}

func explainCaptureError(name string, err error) error {
	if errors.As(err, new(*capture.ReadError)) {
		err = fmt.Errorf("%s: %w", name, err)
	}
	switch {
	case errors.Is(err, timeline.ErrDisorder):
		return cli.Failed(err).Hint("sort the frames with reordercap; if they are from two clocks, first shift one with editcap -t")
	case errors.Is(err, timeline.ErrUnsorted), errors.Is(err, timeline.ErrBackwards):
		return cli.Failed(err).Hint("sort the frames with reordercap")
	}
	return err
}

func (o *pcapOptions) noteSummary(s capture.Summary) {
	if o.to == "" {
		noteSummary(s, "not charged")
	} else {
		noteSummary(s, "not sent")
	}
	if s.OtherPorts > 0 && s.Datagrams == 0 {
		report.Notice("--port %d matches none of the %s", o.port, report.Plural(int64(s.OtherPorts), "datagram"))
	}
	if s.Replies > 0 && !o.reports.quiet {
		report.Notice("left out %s from the side that spoke second; --both-ways sends both sides, and --port chooses one", report.Plural(int64(s.Replies), "datagram"))
	}
}

// noteSummary tells what the limit could not see, and what its fate was.
func noteSummary(s capture.Summary, fate string) {
	if s.Unopened > 0 {
		report.Notice("cannot open %s (unknown, encrypted, tunnelled or damaged): %s", report.Plural(int64(s.Unopened), "frame"), fate)
	} else if s.Frames > 0 && s.Datagrams+s.OtherPorts == 0 {
		report.Notice("no UDP datagram in %s", report.Plural(int64(s.Frames), "frame"))
	}
	if s.Incomplete > 0 {
		report.Notice("%s with a fragment missing: %s", report.Plural(int64(s.Incomplete), "datagram"), fate)
	}
	if s.Strays > 0 {
		report.Notice("%s too far out of order to sort: judged at the time before; if the times are right, sort the frames with reordercap",
			report.Plural(int64(s.Strays), "frame"))
	}
	if s.JumpsBack > 0 {
		report.Notice("time jumps back in %s: the limit carries on", report.Plural(int64(s.JumpsBack), "place"))
	}
}

// A captureTask is what -o or --to does with the input.
type captureTask func(context.Context, io.Reader) (capture.Summary, error)

// filterTask is pcap -o. It gives j its shaper, as replayTask does.
func (o *pcapOptions) filterTask(j *job, rules udp.Rules) (captureTask, error) {
	filter, err := capture.NewFilter(rules, func(d udp.Datagram, why shaper.Reason) { noteDatagram(&j.drops.Drops, rules.Key, d, why) })
	if err != nil {
		return nil, cli.Usage(err)
	}
	filter.Port, filter.ReplyLink = o.port, o.link.ways[udp.Reply]
	j.shaper = filter
	return func(ctx context.Context, in io.Reader) (summary capture.Summary, err error) {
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
		j.finishing.Store(!slices.ContainsFunc(o.captureOutputs(), namedFile.canStall))
		return filter.Run(ctx, r, forwarded, dropped)
	}, nil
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
func (o *pcapOptions) replayTask(j *job, rules udp.Rules) (captureTask, error) {
	addr, err := udpAddr("to", o.to)
	if err != nil {
		return nil, err
	}
	to, err := addr.Resolve(context.Background())
	if err != nil {
		return nil, cli.Failed(fmt.Errorf("--to: %w", err)).Hint("check the name, or give an IP address")
	}
	dropped := recording{flag: "--dropped", path: o.dropped}
	if err := dropped.check(); err != nil {
		return nil, err
	}
	replay, err := capture.NewReplay(capture.ReplayConfig{
		To: to, Rules: rules, Port: o.port, BothWays: o.bothWays,
		Speed: o.speed, Loops: cmp.Or(o.loop, capture.Forever), NoOffload: o.noOffload,
		OnNotice: func(err error) { report.Notice("%v", err) },
		OnStart: func() error {
			// The file is created last, so that a mistake leaves an old one alone.
			defer j.finishing.Store(true)
			return dropped.open()
		},
		OnLongGap: func(wait time.Duration) {
			report.Notice("the next datagram is due in %v: if its time is wrong, remove that frame or the one before, or use --speed max", wait.Round(time.Second))
		},
		OnDrop: func(d udp.Datagram, why shaper.Reason) {
			dropped.addDropped(time.Now(), d, why)
			noteDatagram(&j.drops.Drops, rules.Key, d, why)
		},
	})
	if err != nil {
		return nil, cli.Usage(err)
	}
	j.shaper = replay
	return func(ctx context.Context, in io.Reader) (capture.Summary, error) {
		defer report.QueueNotices()()
		defer dropped.close()
		return replay.Run(ctx, in)
	}, nil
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
