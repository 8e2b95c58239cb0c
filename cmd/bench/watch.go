package main

import (
	"bytes"
	"fmt"
	"io"
	"time"
)

// An arrival is one read of a filter's output.
type arrival struct {
	at           time.Duration
	lines, bytes int
}

// A scene is an endless input, and what befalls the filter that reads it.
type scene struct {
	input   []byte        // repeated
	silence time.Duration // after the first line
	stop    time.Duration // under SIGSTOP, after the first output
	length  time.Duration // of the watch, after all those
}

// watch plays a scene to a filter, and returns when its output arrived.
func (b *bench) watch(filter string, s scene) (arrivals []arrival) {
	cmd := b.bash("exec " + filter)
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	p := start(cmd)
	defer p.stop()
	end := time.AfterFunc(s.silence+s.stop+s.length, func() { _ = p.Process.Kill() })
	go s.feed(stdin)

	buffer := make([]byte, 4<<20) // more than a pipe holds
	for began := time.Now(); ; {
		n, err := stdout.Read(buffer)
		if err != nil {
			break
		}
		arrivals = append(arrivals, arrival{time.Since(began), bytes.Count(buffer[:n], newline), n})
		if len(arrivals) == 1 && s.stop > 0 {
			b.shell(fmt.Sprintf("kill -STOP %d; sleep %g; kill -CONT %[1]d", p.Process.Pid, s.stop.Seconds()))
		}
	}
	if end.Stop() || len(arrivals) < 2 {
		p.fail("ended early or printed nothing")
	}
	return arrivals
}

var newline = []byte{'\n'}

// feed ends when the filter does.
func (s scene) feed(w io.Writer) {
	_, err := w.Write(s.input[:bytes.IndexByte(s.input, '\n')+1])
	for time.Sleep(s.silence); err == nil; {
		_, err = w.Write(s.input)
	}
}

// mostLines is the most that arrived in any interval of the given length.
func mostLines(arrivals []arrival, interval time.Duration) float64 {
	most, inView, oldest := 0, 0, 0
	for _, a := range arrivals {
		for inView += a.lines; a.at-arrivals[oldest].at >= interval; oldest++ {
			inView -= arrivals[oldest].lines
		}
		most = max(most, inView)
	}
	return float64(most)
}

// gapError is the 99th percentile of how far the gaps between lines were from the ideal one.
func gapError(arrivals []arrival, ideal time.Duration) time.Duration {
	var errs []time.Duration
	var previous time.Duration
	for _, a := range arrivals {
		for range a.lines {
			errs, previous = append(errs, (a.at-previous-ideal).Abs()), a.at
		}
	}
	return percentile(errs[1:], 99) // the first line has no gap
}
