//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The console blocks of each page run in order, in one bash, in an empty folder.
// A line that starts with "$ " is a command, which must succeed, and the lines
// below it are its stdout and stderr. In those, "..." stands for any text, or
// alone on a line for any lines. A block that opens with "console needs=jq,curl"
// is left out if one of those is missing.
//
// What cannot run in a test goes in an sh block, where only the flags are checked.

var (
	fencedBlock  = regexp.MustCompile("(?ms)^```(\\w*)(?: needs=(\\S+))?\n(.*?)^```$")
	hereDocument = regexp.MustCompile(`(?:^|[^<])<<-? *['"]?(\w+)`)
	invocation   = regexp.MustCompile(`(?m)(?:^|[ (])throttle( [^|;&#)\n]*)`)
)

type example struct{ command, output string }

func TestDocs(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	readme, _ := filepath.Glob("../../README.md")
	for _, page := range append(pages, readme...) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			text, err := os.ReadFile(page)
			if err != nil {
				t.Fatal(err)
			}
			var examples []example
			for _, block := range fencedBlock.FindAllStringSubmatch(string(text), -1) {
				switch language, programs, body := block[1], block[2], block[3]; language {
				case "sh":
					checkFlags(t, body)
				case "console":
					if programs == "" || installed(t, programs) {
						examples = append(examples, parseExamples(body)...)
					}
				}
			}
			runExamples(t, examples)
		})
	}
}

// installed shows in the test's output as a skip, if a program is missing.
func installed(t *testing.T, programs string) (all bool) {
	t.Run("needs "+programs, func(t *testing.T) {
		needs(t, strings.Split(programs, ",")...)
		all = true
	})
	return all
}

func checkFlags(t *testing.T, script string) {
	for _, call := range invocation.FindAllStringSubmatch(strings.ReplaceAll(script, "\\\n", " "), -1) {
		ours, _, _ := strings.Cut(call[1], " -- ")
		c := &pipeCommand
		for i, word := range strings.Fields(ours) {
			if named := program.Find(word); i == 0 && named != nil {
				c = named
			}
			name, _, _ := strings.Cut(word, "=")
			if len(name) > 2 && name[:2] == "--" && !c.Flags().Has(name[2:]) {
				t.Errorf("%s has no flag %s: %s", c.Title(), name, call[0])
			}
		}
	}
}

func parseExamples(block string) (examples []example) {
	var continued bool
	var terminator string // of the here-document under way
	for line := range strings.Lines(block) {
		bare := strings.TrimSpace(line)
		if !continued && terminator == "" {
			var prompted bool
			if line, prompted = strings.CutPrefix(line, "$ "); prompted || examples == nil {
				examples = append(examples, example{})
			}
			if !prompted {
				examples[len(examples)-1].output += line
				continue
			}
		}
		examples[len(examples)-1].command += line
		continued = terminator == "" && (strings.HasSuffix(bare, `\`) || strings.HasSuffix(bare, "|"))
		if bare == terminator {
			terminator = ""
		} else if start := hereDocument.FindStringSubmatch(line); terminator == "" && start != nil {
			terminator = start[1]
		}
	}
	return examples
}

func runExamples(t *testing.T, examples []example) {
	if examples == nil {
		return
	}
	needs(t, "bash")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	results := t.TempDir()
	var script string
	for i, e := range examples {
		script += fmt.Sprintf("{\n%s} >>'%s/%d' 2>&1 || echo \"[exit status $?]\" >>'%[2]s/%[3]d.status'\n", e.command, results, i)
	}
	cmd := exec.CommandContext(ctx, "bash", "-c", script)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "XDG_STATE_HOME="+t.TempDir(), "GORACE=atexit_sleep_ms=0", "no_proxy=127.0.0.1")
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	out, err := cmd.CombinedOutput()
	if cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // whatever the page left running
	}
	if err != nil {
		t.Errorf("bash: %v\n%s", err, out)
	}
	for i, e := range examples {
		got, err := os.ReadFile(fmt.Sprintf("%s/%d", results, i))
		failure, _ := os.ReadFile(fmt.Sprintf("%s/%d.status", results, i))
		if err != nil || failure != nil || !outputMatches(e.output, string(got)) {
			t.Errorf("$ %s%s%s\nthe page has:\n%s", e.command, got, failure, e.output)
		}
	}
}

func outputMatches(want, got string) bool {
	var pattern string
	for line := range strings.Lines(want) {
		if line == "...\n" {
			pattern += `(.*\n)*`
		} else {
			pattern += strings.ReplaceAll(regexp.QuoteMeta(strings.TrimRight(line, " \n")), `\.\.\.`, ".*") + ` *\n`
		}
	}
	if got != "" && !strings.HasSuffix(got, "\n") {
		got += "\n"
	}
	return regexp.MustCompile("^" + pattern + "$").MatchString(got)
}
