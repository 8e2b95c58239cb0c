package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

func init() {
	suites["limiting"] = suite{about: "what each feature costs while it is limiting; the peer's figures are in brackets", run: limiting}
}

// A job is work that has more input than its limit lets through.
type job struct {
	work      string
	perSecond float64 // of lines, bytes or calls, in all
	ours      subject
	peer      string
	theirs    subject
}

func limiting(b *bench) {
	lines := [][]string{{"Work", "Peer", "% of the rate", "% of a core", "Wake-ups/s", "Writes/s", "Peak MB"}}
	defer func() {
		printMarkdown(os.Stdout, lines)
		fmt.Println()
	}()
	for _, j := range slices.Concat(b.pipeJobs(), b.datagramJobs(), b.libraryJobs()) {
		if !b.wants(j.work) {
			continue
		}
		cells := b.costs(j.ours, j.perSecond)
		if j.theirs != nil {
			for i, theirs := range b.costs(j.theirs, j.perSecond) {
				cells[i] += " (" + theirs + ")"
			}
		}
		lines = append(lines, append([]string{j.work, j.peer}, cells...))
	}
	bytesOnTheWire(b)
}

// costs watches one second of a subject, after it has started up and spent its burst.
func (b *bench) costs(s subject, perSecond float64) (cells []string) {
	ctx, cancel := context.WithCancel(b.ctx)
	p, progress := s(ctx)
	defer p.stop()
	defer cancel()
	totals := func() []float64 {
		units, writes := progress()
		return []float64{100 * float64(units) / perSecond, 100 * p.cpu().Seconds(), p.wakeUps(), float64(writes)}
	}
	time.Sleep(300 * time.Millisecond)
	before, began := totals(), time.Now()
	time.Sleep(time.Second)
	after, took := totals(), time.Since(began)
	for i := range after {
		cells = append(cells, figure((after[i]-before[i])/took.Seconds()))
	}
	return append(cells, figure(p.peakMB()))
}

func (b *bench) pipeJobs() (jobs []job) {
	log := b.read(b.input(accessLog, 10))
	endless := func(input []byte) feeder {
		return func(_ context.Context, w io.Writer) { scene{input: input}.feed(w) }
	}
	add := func(work string, perSecond float64, feed feeder, units func([]byte) int, flags string, p peer) {
		j := job{work: work, perSecond: perSecond, ours: b.filter("throttle "+flags, feed, units)}
		if p.program != "" && b.has(p.program) {
			j.peer, j.theirs = p.program, b.filter(p.script, feed, units)
		}
		jobs = append(jobs, j)
	}
	inBytes := func(p []byte) int { return len(p) }
	inLines := func(p []byte) int { return bytes.Count(p, newline) }
	for _, rate := range []float64{10, 100, 1000, 100_000} {
		add("lines, "+figure(rate)+"/s", rate, endless(log), inLines, fmt.Sprintf("-r %.f/s", rate), peer{"pv", fmt.Sprintf("pv -q -l -L %.f", rate)})
	}
	for _, rate := range []float64{10e3, 1e6, 100e6} {
		add("bytes, "+byteRate(rate), rate, endless(log), inBytes, "-r "+byteRate(rate), peer{"pv", fmt.Sprintf("pv -q -L %.f", rate)})
	}
	add("whole lines, 1MB/s", 1e6, endless(log), inBytes, "-r 1MB/s --lines", peer{})
	timed, _ := timedLog()
	add("replay of a log, about 1,000/s", 1000, endless(timed), inLines, "--time auto --speed 10", peer{})
	add("lines shared through a file, 1,000/s", 1000, endless(log), inLines, "-r 1000/s --shared ./limiting", peer{})

	keyed := withKeys(log, 500)
	add("lines that cost 100 tokens, 1,000/s", 1000, endless(keyed), inLines, "-r '100k tokens/s,leaky' --cost field:2", peer{})
	add("500 waiting keys, 10/s each", 5000, endless(keyed), inLines, "-r 10/s -k field:1", peer{})
	add("500 waiting keys, 200/s each", 100_000, endless(keyed), inLines, "-r 200/s -k field:1", peer{})
	add("500 waiting keys, 1,000/s in all", 1000, endless(keyed), inLines, "-r 10/s -k field:1 --total 1000/s", peer{})
	add("dropping 9 in 10, 1,000/s", 1000, steadyLines(keyed, 10_000), inLines, "-r 1000/s --drop -q",
		gawk(`c[systime()]++ < 1000 { print; fflush() }`))
	add("dropping 9 in 10, 500 keys at 10/s each", 5000, steadyLines(keyed, 50_000), inLines, "-r 10/s --drop -q -k field:1",
		gawk(`c[$1, systime()]++ < 10 { print; fflush() }`))

	ids := endless(bytes.Repeat([]byte("1234567\n"), 1000))
	add("run, 10/s", 10, ids, inLines, "run -r 10/s -j 4 -- /bin/echo", peer{"parallel", "parallel --will-cite -u -j 4 --delay 0.1 /bin/echo"})
	add("run, 1,000/s", 1000, ids, inLines, "run -r 1000/s -j 4 -- /bin/echo", peer{})
	return jobs
}

// withKeys puts a key and a cost of 100 before each line. The keys take turns.
func withKeys(log []byte, keys int) (keyed []byte) {
	for i, line := range slices.Collect(bytes.Lines(log)) {
		keyed = fmt.Appendf(keyed, "user%d 100 %s", i%keys, line)
	}
	return keyed
}

func (b *bench) datagramJobs() []job {
	sender := toDatagrams(func(_ context.Context, to int) *process {
		return start(b.bash(fmt.Sprintf("exec throttle -r 1000/s --to %d %s", to, b.input(accessLog, 10))))
	})
	return []job{
		{work: "lines to datagrams, 1,000/s", perSecond: 1000, ours: sender},
		{work: "relay with a queue, offered twice 1,000/s", perSecond: 1000, ours: b.busyRelay("-r 1000/s --queue 100", 1, 2000)},
		{work: "relay with a queue, offered 1.2 times 100,000/s", perSecond: 100_000, ours: b.busyRelay("-r 100000/s --queue 1000", 1, 120_000)},
		{work: "relay dropping 9 in 10, 500 clients at 10/s each", perSecond: 5000, ours: b.busyRelay("-r 10/s -k flow", 500, 50_000)},
	}
}

func (b *bench) libraryJobs() (jobs []job) {
	if !b.hasLibrary() {
		return nil
	}
	for i, w := range workloads {
		jobs = append(jobs, job{w.name(), w.perSecond * float64(w.streams), b.worker(i, false), "x/time/rate", b.worker(i, true)})
	}
	return jobs
}
