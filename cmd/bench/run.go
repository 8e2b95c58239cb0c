package main

import "bytes"

func init() {
	suites["run"] = suite{about: "starting a command for each line, beside xargs and GNU parallel", run: runCommands}
}

// runCommands sends stdout and stderr to pipes of their own, which is the most
// work for us: each command's output is kept whole, as xargs's is not.
func runCommands(b *bench) {
	b.write("page", b.read(b.input(accessLog, 1))[:10_000])
	for _, c := range []struct {
		work            string
		lines           int
		ours            string
		program, theirs string
		ratio           float64
	}{
		{"`/bin/true`, 4 at once, beside xargs", 2000, "-- /bin/true", "xargs", "-n 1 -P 4 /bin/true", 0.9},
		{"`/bin/true`, 4 at once, beside parallel", 1000, "-- /bin/true", "parallel", "--will-cite -j 4 /bin/true", 5},
		{"commands that print 10 kB, 4 at once, in order", 500, "--keep-order -- /bin/cat", "parallel", "--will-cite -k -j 4 /bin/cat", 3},
	} {
		b.write("jobs", bytes.Repeat([]byte("page\n"), c.lines))
		script := func(command string) string { return "cat jobs | " + command + " 2> >(cat >&2) | cat" }
		b.compareScripts(row{work: c.work, unit: moreIsBetter("commands/s"), target: timesPeer(c.ratio)}, float64(c.lines),
			script("throttle run -r unlimited -j 4 "+c.ours), peer{c.program, script(c.program + " " + c.theirs)})
	}
}
