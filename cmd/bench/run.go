package main

import "fmt"

func init() {
	suites["run"] = suite{about: "starting a command for each line, beside xargs and GNU parallel", run: runCommands}
}

// runCommands sends stdout and stderr to pipes of their own, which is the most
// work for us: each command's output is kept whole, as xargs's is not.
func runCommands(b *bench) {
	print10kB := "tail -c 10000 " + b.input(accessLog, 1) + " -q -s {}" // -s takes the line, and changes nothing
	for _, c := range []struct {
		work            string
		lines           int
		ours            string
		program, theirs string
		ratio           float64
	}{
		{"`/bin/true`, 4 at once, beside xargs", 2000, "-- /bin/true", "xargs", "-n 1 -P 4 /bin/true", 0.9},
		{"`/bin/true`, 4 at once, beside parallel", 1000, "-- /bin/true", "parallel", "--will-cite -j 4 /bin/true", 5},
		{"commands that print 10 kB, 4 at once, in order", 500, "--keep-order -- " + print10kB, "parallel", "--will-cite -k -j 4 " + print10kB, 3},
	} {
		script := func(command string) string { return fmt.Sprintf("seq %d | %s 2> >(cat >&2) | cat", c.lines, command) }
		b.compareScripts(row{work: c.work, unit: moreIsBetter("commands/s"), target: timesPeer(c.ratio)}, float64(c.lines),
			script("throttle run -r unlimited -j 4 "+c.ours), peer{c.program, script(c.program + " " + c.theirs)})
	}
}
