package main

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
)

var completionCommand = cli.Command{
	Name:    "completion",
	Usage:   "bash|zsh|fish|man",
	Summary: "print a shell's completion script, or the man page",
	About:   `Print the script that completes commands and flags in a shell, or the man page.`,
	Examples: `  eval "$(throttle completion bash)"
  throttle completion zsh > ~/.zfunc/_throttle
  throttle completion fish > ~/.config/fish/completions/throttle.fish
  throttle completion man | man -l -`,
	Operands: cli.Words("bash", "zsh", "fish", "man"),
	New:      func() cli.Options { return new(completionOptions) },
}

//go:embed manpage.roff
var manReference string

type completionOptions struct{ cli.Parsed }

func (*completionOptions) Flags() cli.Flags { return nil }

func (*completionOptions) Run(operands []string) error {
	var text string
	switch strings.ToLower(strings.Join(operands, " ")) {
	case "bash":
		text = program.BashCompletion()
	case "zsh":
		text = program.ZshCompletion()
	case "fish":
		text = program.FishCompletion()
	case "man":
		text = program.ManPage(release, releaseDate, manReference)
	default:
		return cli.Usagef("completion needs one of bash, zsh, fish and man").Hint(`try: eval "$(throttle completion bash)"`)
	}
	_, err := fmt.Print(text)
	return err
}
