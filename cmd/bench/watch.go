package main

import (
	"bytes"
	"cmp"
	"context"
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
func (b *bench) watch(filter string, s scene) ([]arrival, error) {
	cmd := b.command("bash", "-c", "exec "+filter)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(b.ctx, s.silence+s.stop+s.length)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })
	go s.feed(stdin)

	arrivals, err := b.record(stdout, s, cmd.Process.Pid)
	early := ctx.Err() == nil
	cancel()
	if status := cmd.Wait(); early || len(arrivals) < 2 {
		return nil, fmt.Errorf("%s ended early or printed nothing: %w\n%s", filter, cmp.Or(err, status), &stderr)
	}
	return arrivals, err
}

// feed ends when the filter does.
func (s scene) feed(w io.Writer) {
	_, err := w.Write(s.input[:bytes.IndexByte(s.input, '\n')+1])
	for time.Sleep(s.silence); err == nil; {
		_, err = w.Write(s.input)
	}
}

func (b *bench) record(output io.Reader, s scene, pid int) ([]arrival, error) {
	buffer := make([]byte, 4<<20) // more than a pipe holds
	var arrivals []arrival
	for start := time.Now(); ; {
		n, err := output.Read(buffer)
		if err != nil {
			return arrivals, nil
		}
		arrivals = append(arrivals, arrival{time.Since(start), bytes.Count(buffer[:n], []byte{'\n'}), n})
		if len(arrivals) == 1 && s.stop > 0 {
			if _, err := b.run(fmt.Sprintf("kill -STOP %d; sleep %g; kill -CONT %[1]d", pid, s.stop.Seconds())); err != nil {
				return nil, err
			}
		}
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

// gapErrors is how far each gap between two lines was from the ideal one.
func gapErrors(arrivals []arrival, ideal time.Duration) []time.Duration {
	var errs []time.Duration
	var previous time.Duration
	for _, a := range arrivals {
		for range a.lines {
			errs, previous = append(errs, (a.at-previous-ideal).Abs()), a.at
		}
	}
	return errs[1:] // the first line has no gap
}
