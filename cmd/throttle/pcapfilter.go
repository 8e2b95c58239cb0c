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

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
)

// filterTask is pcap -o.
func (o *pcapOptions) filterTask(rules udp.Rules, onDrop func(udp.Datagram, shaper.Reason), finishing *atomic.Bool) (captureTask, error) {
	filter, err := capture.NewFilter(rules, onDrop)
	if err != nil {
		return captureTask{}, cli.Usage(err)
	}
	filter.Port = o.port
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
