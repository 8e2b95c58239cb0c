package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var completionCommand = command{
	name:     "completion",
	kind:     inCompletion,
	operands: "bash|zsh|fish|man",
	summary:  "print a shell's completion script, or the man page",
	about:    `Print the script that completes commands and flags in a shell, or the man page.`,
	examples: `  eval "$(throttle completion bash)"
  throttle completion zsh > ~/.zfunc/_throttle
  throttle completion fish > ~/.config/fish/completions/throttle.fish
  throttle completion man | man -l -`,
	run: runCompletion,
}

func runCompletion(_ *options, operands []string) error {
	generators := map[string]func() string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion, "man": manPage}
	generate := generators[strings.ToLower(strings.Join(operands, " "))]
	if generate == nil {
		return usagef("completion needs one of bash, zsh, fish and man").hint(`try: eval "$(throttle completion bash)"`)
	}
	_, err := fmt.Print(generate())
	return err
}

// An offer is what a shell suggests for a value. A word that ends in a colon is
// only the start of one.
type offer struct {
	words []string
	files bool
}

func namesFiles(usage string) bool {
	return regexp.MustCompile(`FILE|SOCKET|STORE`).MatchString(usage)
}

func (f flagRow) offer(c *command) offer {
	o := offer{slices.Clone(f.choices), namesFiles(f.arg)}
	if strings.HasPrefix(f.arg, "SELECTOR") {
		o.words = []string{"field:", "json:", "logfmt:", "regex:", "line"}
		if strings.HasSuffix(f.arg, "|auto") {
			o.words = append(o.words, "auto")
		} else if c.kind != inPipe {
			o.words = append(o.words, "ip", "flow", "prefix:")
		}
	}
	return o
}

// offer reads the usage line. Once the flags are gone from that, its lower-case
// words are typed as they stand.
func (c *command) offer() offer {
	operands := regexp.MustCompile(`-+[a-z]+ [A-Z]+|\[flags\]`).ReplaceAllString(c.operands, "")
	return offer{regexp.MustCompile(`[a-z]+`).FindAllString(operands, -1), namesFiles(operands)}
}

func commandNames() (names []string) {
	for _, c := range commands[1:] {
		names = append(names, c.name)
	}
	return names
}

// pipeLast puts the pipe after the commands that have names, as a case statement needs it.
func pipeLast() []*command { return slices.Concat(commands[1:], commands[:1]) }

// names are the ways to type a flag.
func (f flagRow) names() []string {
	if f.short == "" {
		return []string{"--" + f.name}
	}
	return []string{"-" + f.short, "--" + f.name}
}

// helpLine is the help on one line.
func (f flagRow) helpLine() string { return strings.ReplaceAll(f.help, "\n", " ") }
