package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const module = "github.com/throttle/throttle"

type options struct {
	binary string
	rounds int
	only   regexp.Regexp
}

// A bench is what a suite works with.
type bench struct {
	options
	table
	ctx      context.Context // ends on an interrupt
	dir      string          // temporary; commands run here
	throttle string          // the binary under test; also first on the PATH of scripts
}

func newBench(ctx context.Context, dir string, opts options) *bench {
	b := &bench{options: opts, ctx: ctx, dir: dir, throttle: filepath.Join(dir, "throttle")}
	if opts.binary != "" {
		check(os.Symlink(must(filepath.Abs(must(exec.LookPath(opts.binary)))), b.throttle))
		return b
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", b.throttle, module+"/cmd/throttle")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output(build)
	return b
}

// wants reports whether the user asked for this work.
func (b *bench) wants(work string) bool { return b.only.MatchString(work) }

// has reports whether a program is installed, and names it under the table if not.
func (b *bench) has(program string) bool {
	_, err := exec.LookPath(program)
	if err != nil {
		b.note("Skipped %s, which is not installed.", program)
	}
	return err == nil
}

// command prepares a program to run in the temporary folder.
func (b *bench) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.ctx, name, args...)
	cmd.Dir = b.dir
	cmd.Env = append(os.Environ(),
		"PATH="+b.dir+string(os.PathListSeparator)+os.Getenv("PATH"),
		"XDG_STATE_HOME="+b.dir,
		"LC_ALL=C") // awk's fastest locale
	cmd.WaitDelay = time.Second
	return cmd
}

func (b *bench) bash(script string) *exec.Cmd {
	return b.command("bash", "-o", "pipefail", "-c", script)
}

// shell times a bash script, whose output it discards.
func (b *bench) shell(script string) time.Duration {
	began := time.Now()
	start(b.bash(script)).wait()
	return time.Since(began)
}

// A process is a command that has started.
type process struct {
	*exec.Cmd
	stderr bytes.Buffer
}

func start(cmd *exec.Cmd) *process {
	p := &process{Cmd: cmd}
	cmd.Stderr = &p.stderr
	check(cmd.Start())
	return p
}

func (p *process) wait() {
	if err := p.Wait(); err != nil {
		p.fail(err.Error())
	}
}

// await gives a server five seconds to get ready.
func (p *process) await(ready func() bool) {
	for began := time.Now(); !ready(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > 5*time.Second {
			p.fail("does not listen")
		}
	}
}

// stop may be called for a process that has ended.
func (p *process) stop() {
	_ = p.Process.Kill()
	_ = p.Wait() // it reports the kill
}

// fail ends the suite with what the process had to say.
func (p *process) fail(why string) {
	p.stop()
	failf("%v: %s\n%s", p.Cmd, why, &p.stderr)
}

// output runs a command to its end.
func output(cmd *exec.Cmd) string {
	var stdout strings.Builder
	cmd.Stdout = &stdout
	start(cmd).wait()
	return stdout.String()
}

func numbers(words []string) (parsed []float64) {
	for _, word := range words {
		parsed = append(parsed, must(strconv.ParseFloat(word, 64)))
	}
	return parsed
}

// peakMemory adds a row for the one command in a script that follows the word
// $METER. This takes GNU time, because Linux counts our own peak into the
// resource usage of any child that we start ourselves.
func (b *bench) peakMemory(work string, target target, script string) {
	if !b.wants(work) || !b.has("time") {
		return
	}
	b.shell(`METER="env time -q -o meter -f %M"; ` + script)
	kib := numbers(strings.Fields(string(b.read("meter"))))[0]
	b.add(row{work: work, unit: lessIsBetter("MB"), ours: kib * 1024 / 1e6, target: target})
}
