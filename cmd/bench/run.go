package main

import "fmt"

func init() {
	register("run", "starting a command for each line, beside xargs and GNU parallel", runCommands)
}

var commandsPerSecond = moreIsBetter("commands/s")

// runCommands sends stdout and stderr to pipes of their own, which is the most
// work for us: each command's lines are kept whole, as xargs's are not.
func runCommands(b *bench) error {
	for _, r := range []struct {
		work        string
		lines       int
		ours        string
		peer, their string
		target      target
	}{
		{"`/bin/true`, 4 at once, beside xargs", 2000, "-j 4 -- /bin/true", "xargs", "-n 1 -P 4 /bin/true", timesPeer(0.9)},
		{"`/bin/true`, 4 at once, beside parallel", 1000, "-j 4 -- /bin/true", "parallel", "--will-cite -j 4 /bin/true", timesPeer(4)},
		{"`/bin/true`, one at a time", 1000, "-- /bin/true", "xargs", "-n 1 /bin/true", target{}},
		{"`/bin/echo`, 4 at once, with keys and `--resume`", 1000, "-j 4 -k line --resume done -- /bin/echo", "xargs", "-n 1 -P 4 /bin/echo", target{}},
	} {
		script := func(command string) string {
			return fmt.Sprintf("rm -f done; seq %d | %s 2> >(cat >&2) | cat", r.lines, command)
		}
		err := b.race(row{work: r.work, unit: commandsPerSecond, target: r.target}, float64(r.lines),
			script("throttle run -r unlimited "+r.ours), peer{r.peer, script(r.peer + " " + r.their)})
		if err != nil {
			return err
		}
	}
	return nil
}
