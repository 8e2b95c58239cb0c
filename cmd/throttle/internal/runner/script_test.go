package runner

import (
	"regexp"
	"strings"
	"testing"
)

func TestALineIsRefusedOnlyWhereItWouldBeCode(t *testing.T) {
	for command, refused := range map[string]bool{
		"sh -c {}":                      true,
		"/bin/bash -lc a{}":             true,
		"bash -euo pipefail -c {}":      true,
		"bash -c -e -- {}":              true,
		"bash --norc -x -c {}":          true,
		"env A=1 timeout 5 dash -c {}":  true,
		"docker exec web sh -c {}":      true,
		"su - alice -c {}":              true,
		"fish --command={}":             true,
		"python3.12 -u -c {}":           true,
		"perl -e 1 -ne {}":              true,
		"perl -eprint({})":              true,
		"node --eval {}":                true,
		"PowerShell.exe -Command ls {}": true,

		"sh -c script sh {}":     false,
		"sh -c script {}":        false,
		"bash script.sh -c {}":   false,
		"python3 tool.py -c {}":  false,
		"python -m tool -c {}":   false,
		"perl -e script -- {}":   false,
		"grep -c {} file":        false,
		"curl -c jar {}":         false,
		"flock lock curl -c {}":  false,
		"flock lock -c {}":       true,
		"su alice -c script {}":  false,
		"echo sh":                false,
		"node tool.js --eval {}": false,
	} {
		if err := checkScripts(strings.Fields(command)); (err != nil) != refused {
			t.Errorf("%s: got %v, want refused to be %t", command, err, refused)
		}
	}
}

func TestAScriptThatWouldMissItsLineIsFound(t *testing.T) {
	for command, want := range map[string]bool{
		"sh -c $1 {}":                true,
		"timeout 5 bash -ec ${1} {}": true,
		"sh -c $@ {}":                true,
		"sh -c $1 sh {}":             false,
		"sh -c $0+$1 {}":             false,
		"sh -c $1 {} {}":             false,
		"sh -c date {}":              false,
		"sh script.sh $1 {}":         false,
		"awk $1 {}":                  false,
	} {
		if got := losesLine(strings.Fields(command)); got != want {
			t.Errorf("%s: got %t, want %t", command, got, want)
		}
	}
}

func TestEachHintIsItselfAccepted(t *testing.T) {
	for _, in := range interpreters {
		// The quoted script becomes one word.
		words := strings.Fields(regexp.MustCompile(`'.*'`).ReplaceAllString(in.example, "script"))
		if err := checkScripts(append(strings.Fields(in.names)[:1], words...)); err != nil {
			t.Errorf("%s %s: %v", in.names, in.example, err)
		}
	}
}

func FuzzCheckScripts(f *testing.F) {
	f.Add("bash -euo pipefail -c {}")
	f.Add("su - -")
	f.Fuzz(func(t *testing.T, command string) {
		if checkScripts(strings.Split(command, " ")) != nil && !hasPlaceholder(command) {
			t.Error("refused, though it has no {}")
		}
	})
}
