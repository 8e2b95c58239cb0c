package main

import "fmt"

func init() { register("pipe", "throughput when the limit is never reached", throughput) }

var megabytesPerSecond = moreIsBetter("MB/s")

// logMB is the size of the logs that races run on.
const logMB = 500

func throughput(b *bench) error {
	log, err := b.input(accessLog, logMB)
	if err != nil {
		return err
	}
	const fromPipe, fromFile = "cat %[2]s | %[1]s | cat", "%[1]s < %[2]s | cat"
	const ourLines, pvLines = "throttle -r 1000000000/s", "pv -q -l -L 1000000000"
	const ourBytes, pvBytes = "throttle -r 1000GB/s", "pv -q -L 1000G"
	for _, c := range []struct {
		unit, shape, ours, pv string
		ratio                 float64
	}{
		{"lines", fromPipe, ourLines, pvLines, 2},
		{"bytes", fromPipe, ourBytes, pvBytes, 2.5},
		{"lines", fromFile, ourLines, pvLines, 2.5},
		{"bytes", fromFile, ourBytes, pvBytes, 4},
	} {
		r := row{work: fmt.Sprintf("`"+c.shape+"`, %[3]s", "X", "log", c.unit), unit: megabytesPerSecond, target: timesPeer(c.ratio)}
		if err := b.race(r, logMB, fmt.Sprintf(c.shape, c.ours, log), peer{"pv", fmt.Sprintf(c.shape, c.pv, log)}); err != nil {
			return err
		}
	}
	// The neighbours in those pipelines set a ceiling that no filter can pass by much.
	for _, c := range []struct{ work, shape, alone string }{
		{"`cat log | X | cat`, bytes, against no filter at all", fromPipe, "cat %s | cat"},
		{"`X < log | cat`, bytes, against one cat reading the file", fromFile, "cat %s > /dev/null"},
	} {
		r := row{work: c.work, unit: megabytesPerSecond}
		if err := b.race(r, logMB, fmt.Sprintf(c.shape, ourBytes, log), peer{"cat", fmt.Sprintf(c.alone, log)}); err != nil {
			return err
		}
	}
	for _, c := range []struct{ work, input, flags string }{
		{"a full queue of 1-byte lines", "yes", "-r 1/h --drop --max-delay 500ms"},
		{"a full queue of lines that each have a key", "seq 1000000000", "-r 1/h --key line --total 1000/s"},
	} {
		script := fmt.Sprintf("%s | $METER timeout 2 throttle %s | cat; true", c.input, c.flags)
		if err := b.memory(c.work+", peak memory", atMost(160), script); err != nil {
			return err
		}
	}
	return b.memory("a 2 GB line, peak memory", atMost(32), "head -c 2000000000 /dev/zero | $METER throttle -r 100/s | cat")
}

// memory adds a row for the peak memory of the command that the script meters.
func (b *bench) memory(work string, target target, script string) error {
	if !b.wants(work) || !b.has("time") {
		return nil
	}
	used, err := b.meter(script)
	if err == nil {
		b.add(row{work: work, unit: lessIsBetter("MB"), ours: used.peakMB, target: target})
	}
	return err
}
