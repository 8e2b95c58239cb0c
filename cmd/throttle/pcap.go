package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
)

var pcapCommand = command{
	name:     "pcap",
	kind:     inPcap,
	operands: "FILE --rate LIMIT (-o FILE | --to ADDR) [flags]",
	summary:  "apply a limit to a packet capture, or replay one",
	about: `Judge the UDP datagrams of a capture as the relay would. With -o, write what
passes, with its departure times, on the capture's own clock and at full speed.
With --to, send the payloads there in real time, a socket for each flow.
FILE is pcap or pcapng, gzipped or not, or - for standard input.`,
	examples: `  throttle pcap dns.pcap --rate 50/s --key ip -o kept.pcap --dropped lost.pcap
  throttle pcap call.pcapng --rate 2Mbit/s --queue 100 -o shaped.pcapng --stats
  throttle pcap syslog.pcap --rate unlimited --to 5514 --speed 10
  throttle pcap dns.pcap --rate 100000/s --to 5353 --speed max --loop 0`,
	run: runPcap,
}

// A captureTask is what -o or --to does with the input.
type captureTask struct {
	shaper.Control
	run func(context.Context, io.Reader) (capture.Summary, error)
}

func runPcap(o *options, paths []string) error {
	if err := o.checkPcapUsage(paths); err != nil {
		return err
	}
	rules, keyTrial, err := o.datagramRules()
	if err != nil {
		return err
	}
	inputs, err := checkInputs(paths)
	if err != nil {
		return err
	}
	outputs := o.captureOutputs()
	if err := cmp.Or(refuseOverlap(inputs, outputs...), refuseSharedPipe(outputs[0], outputs[1])); err != nil {
		return err
	}
	j := &job{noun: "datagram", drops: o.newDropNotices()}
	onDrop := func(d udp.Datagram, why shaper.Reason) { j.drops.noteDatagram(rules.Key, d, why) }
	var task captureTask
	if o.to == "" {
		task, err = o.filterTask(rules, onDrop, &j.finishing)
	} else {
		task, err = o.replayTask(rules, onDrop, &j.finishing)
	}
	if err != nil {
		return err
	}
	j.shaper, j.run = task, func(ctx context.Context) error {
		defer keyTrial.end()
		err := withInput(paths[0], func(in io.Reader) error {
			summary, err := task.run(ctx, in)
			noteOddities(summary, o.to != "")
			return explainCaptureError(inputs[0].name, err)
		})
		return cmp.Or(context.Cause(ctx), err)
	}
	return o.supervise(j)
}

func (o *options) checkPcapUsage(paths []string) error {
	switch {
	case len(paths) == 0:
		return usagef("no capture given").hint("name a pcap or pcapng file, or - for standard input")
	case len(paths) > 1:
		return usagef("pcap takes one capture, and %q is a second", paths[1]).hint("name the output with -o; mergecap joins captures")
	case o.output == "" && o.to == "":
		return usagef("no output given").hint("write a capture with -o FILE, or replay with --to ADDR")
	case o.output != "" && o.to != "":
		return usagef("-o and --to contradict each other").hint("-o shapes offline, and --to replays in real time")
	case o.dropped == "-":
		return usagef("--dropped takes the name of a file").hint("for standard output, write /dev/stdout")
	case o.output == "-" && isTerminal(os.Stdout):
		return usagef("a capture is no text for a terminal").hint("give -o a file, or pipe it to tcpdump -n -r -")
	}
	return nil
}

func (o *options) captureOutputs() []namedFile {
	if o.output == "-" {
		return []namedFile{standard("standard output", os.Stdout), fileAt(o.dropped)}
	}
	return []namedFile{fileAt(o.output), fileAt(o.dropped)}
}

// withInput calls use with the file at path, where "-" is stdin.
func withInput(path string, use func(io.Reader) error) (err error) {
	for in, openErr := range opened([]string{path}) {
		if err = openErr; err == nil {
			err = use(in)
		}
	}
	return err
}

func explainCaptureError(name string, err error) error {
	if errors.As(err, new(*capture.ReadError)) {
		return fmt.Errorf("%s: %w", name, err)
	}
	return err
}

// noteOddities tells what the limit could not see.
func noteOddities(s capture.Summary, replayed bool) {
	fate := "not charged"
	if replayed {
		fate = "not sent"
	}
	if s.UnknownLink > 0 {
		notice("%s of an unknown link type: %s", plural(int64(s.UnknownLink), "frame"), fate)
	} else if s.Frames > 0 && s.Datagrams == 0 {
		notice("no UDP datagram in %s", plural(int64(s.Frames), "frame"))
	}
	if s.Incomplete > 0 {
		notice("%s with a fragment missing: %s", plural(int64(s.Incomplete), "datagram"), fate)
	}
	if s.Restarts > 0 && !replayed {
		notice("time jumps back in %s: the limit starts again there", plural(int64(s.Restarts), "place"))
	}
}
