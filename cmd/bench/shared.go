package main

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"net"
	"slices"
	"time"
)

func init() {
	suites["shared"] = suite{about: "one limit across processes, on a file and on Redis", run: sharedLimits}
}

const (
	sharers     = 4
	sharedRate  = 100_000
	sharerLines = 100_000 // for each pipe
)

func sharedLimits(b *bench) {
	killOne := func(pipes []*process) []*process {
		pipes[0].stop()
		return pipes[1:]
	}
	b.fairShares("a file", "./fair")
	b.survives("on a file, one pipe killed", "./killed", killOne)
	if !b.has("redis-server") {
		return
	}
	free := listenTCP()
	port := free.Addr().(*net.TCPAddr).Port
	check(free.Close())
	server := b.startRedis(port)
	defer func() { server.stop() }()
	url := fmt.Sprintf("redis://127.0.0.1:%d/0?name=", port)
	b.fairShares("Redis", url+"fair")
	b.survives("on Redis, one pipe killed", url+"killed", killOne)
	b.survives("on Redis, which is killed and restarted", url+"restart", func(pipes []*process) []*process {
		server.stop()
		time.Sleep(500 * time.Millisecond)
		server = b.startRedis(port)
		return pipes
	})
}

// startRedis returns once a server that saves nothing listens on loopback.
func (b *bench) startRedis(port int) *process {
	server := start(b.command("redis-server", "--bind", "127.0.0.1", "--port", fmt.Sprint(port), "--save", ""))
	server.await(func() bool {
		conn, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		return err == nil && conn.Close() == nil
	})
	return server
}

func (b *bench) fairShares(where, store string) {
	work := "four pipes share 100000/s on " + where
	if !b.wants(work) {
		return
	}
	outputs, _ := b.share(store, func(pipes []*process) []*process { return pipes })
	// By then all have started, and until then none has finished.
	const from, until = 500 * time.Millisecond, 3 * time.Second
	counts, total := make([]float64, sharers), 0.0
	for i, out := range outputs {
		for _, a := range out.arrivals {
			if a.at >= from && a.at < until {
				counts[i] += float64(a.lines)
			}
		}
		total += counts[i]
	}
	off := math.Abs(total/(until-from).Seconds()/sharedRate - 1)
	b.add(row{work: work + ", error of their sum", unit: lessIsBetter("%"), ours: 100 * off, target: atMost(2)})
	b.add(row{work: work + ", smallest share", unit: moreIsBetter("%"), ours: 100 * slices.Min(counts) / total, target: atLeast(20)})
}

// A fault befalls pipes that share a limit.
type fault func(pipes []*process) (living []*process)

func (b *bench) survives(what, store string, f fault) {
	work := "the four " + what
	if !b.wants(work) {
		return
	}
	outputs, lost := b.share(store, f)
	var all []arrival
	for _, out := range outputs {
		all = append(all, out.arrivals...)
	}
	slices.SortFunc(all, func(x, y arrival) int { return cmp.Compare(x.at, y.at) })
	b.add(row{work: work + ", most in a second", unit: fewLines, ours: mostLines(all, time.Second), target: atMost(sharedRate * 1.01)})
	b.add(row{work: work + ", lost by the living", unit: fewLines, ours: float64(lost), target: atMost(0)})
}

// share runs the pipes to their end, with a fault after a second and a half.
// It returns each one's output, and how many lines the living never wrote.
func (b *bench) share(store string, f fault) (outputs []*timedOutput, lost int) {
	var input []byte
	for i := range sharerLines {
		input = fmt.Appendf(input, "line %d\n", i)
	}
	var pipes []*process
	began := time.Now()
	for range sharers {
		cmd, out := b.command(b.throttle, "-r", fmt.Sprintf("%d/s", sharedRate), "--shared", store), &timedOutput{start: began}
		cmd.Stdin, cmd.Stdout = bytes.NewReader(input), out
		pipe := start(cmd)
		defer pipe.stop()
		defer time.AfterFunc(30*time.Second, func() { _ = pipe.Process.Kill() }).Stop()
		pipes, outputs = append(pipes, pipe), append(outputs, out)
	}
	time.Sleep(1500 * time.Millisecond)
	for _, pipe := range f(pipes) {
		pipe.wait()
		if data := pipe.Stdout.(*timedOutput).data; !bytes.Equal(data, input) {
			lost += max(1, sharerLines-bytes.Count(data, newline))
		}
	}
	return outputs, lost
}

// timedOutput keeps what is written to it, and when.
type timedOutput struct {
	start    time.Time
	data     []byte
	arrivals []arrival
}

func (o *timedOutput) Write(p []byte) (int, error) {
	o.arrivals = append(o.arrivals, arrival{time.Since(o.start), bytes.Count(p, newline), len(p)})
	o.data = append(o.data, p...)
	return len(p), nil
}
