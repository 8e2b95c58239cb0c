package main

import (
	"bufio"
	"strings"
	"time"
)

func init() {
	suites["ops"] = suite{about: "take, ctl, and the cost of being watched", run: operations}
}

var milliseconds = lessIsBetter("ms")

func operations(b *bench) {
	b.compare(row{work: "an uncontended `take` on a file, whole process", unit: milliseconds, target: atMost(10)}, b.takeAlone)
	b.compare(row{work: "from starting `ctl set 1000/s` to the next line of `-r 1/h`", unit: milliseconds, target: atMost(50)}, b.setWhileAsleep)

	// This runs for long enough that starting up is not what it measures.
	const copies = 8
	if r := (row{work: "counting lines under `--progress --metrics --control`", unit: megabytesPerSecond, target: timesPeer(0.95)}); b.wants(r.work) {
		plain := "throttle -r 1000000000/s" + strings.Repeat(" "+b.input(accessLog, logMB), copies)
		b.compare(r, b.speedOf(copies*logMB, plain+" --progress --metrics 0 --control watched.sock | cat"),
			side{"without them", b.speedOf(copies*logMB, plain+" | cat")})
	}
}

func (b *bench) takeAlone() (medianMilliseconds float64) {
	var times []time.Duration
	for range 50 {
		cmd, began := b.command(b.throttle, "take", "--shared", "./alone", "-r", "1000000/h"), time.Now()
		start(cmd).wait()
		times = append(times, time.Since(began))
	}
	return percentile(times, 50).Seconds() * 1000
}

func (b *bench) setWhileAsleep() (milliseconds float64) {
	cmd := b.command(b.throttle, "-r", "1/h", "--control", "asleep.sock")
	cmd.Stdin = strings.NewReader("a\nb\n")
	lines := bufio.NewScanner(must(cmd.StdoutPipe()))
	pipe := start(cmd)
	defer pipe.stop()
	defer time.AfterFunc(5*time.Second, func() { _ = pipe.Process.Kill() }).Stop()
	lines.Scan()
	time.Sleep(50 * time.Millisecond)

	began := time.Now()
	ctl := start(b.command(b.throttle, "ctl", "asleep.sock", "set", "1000/s"))
	lines.Scan()
	took := time.Since(began)
	ctl.wait()
	pipe.wait()
	return took.Seconds() * 1000
}
