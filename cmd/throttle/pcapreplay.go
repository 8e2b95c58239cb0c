package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
)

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
