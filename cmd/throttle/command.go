package main

import (
	"fmt"
	"slices"
	"strings"
)

// A command is one of throttle's jobs. Its help is written by hand, around the
// rows of the flag table that apply to it.
type command struct {
	name     string // empty for the pipe
	kind     kinds
	operands string // what follows the name in the usage line
	summary  string
	about    string
	examples string
	// runsProgram ends the flags at the first operand.
	runsProgram bool
	run         func(o *options, operands []string) error
}

// kinds is a set of commands.
type kinds uint8

const (
	inPipe kinds = 1 << iota
	inUDP
	inPcap
	inCompare
	inTake
	inCtl
	inCompletion

	inStreams  = inPipe | inUDP | inPcap
	inServices = inPipe | inUDP
	inAll      = ^kinds(0)
)

var commands []*command

// The list is made in init because some commands, such as completion, read it.
func init() {
	commands = []*command{&pipeCommand, &udpCommand, &pcapCommand, &compareCommand, &takeCommand, &ctlCommand, &completionCommand}
}

func findCommand(name string) *command {
	for _, c := range commands {
		if c.name == name && name != "" {
			return c
		}
	}
	return nil
}

// title is the command as it is typed.
func (c *command) title() string { return strings.TrimSpace("throttle " + c.name) }

func (c *command) flags() []flagRow {
	return slices.DeleteFunc(slices.Clone(flagTable), func(f flagRow) bool { return f.in&c.kind == 0 })
}

func (c *command) help() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Usage: %s %s\n", c.title(), c.operands)
	if c.name == "" {
		for _, other := range commands[1:] {
			fmt.Fprintf(&b, "       %s %s\n", other.title(), other.operands)
		}
	}
	fmt.Fprintf(&b, "\n%s\n", c.about)
	group := ""
	for _, f := range c.flags() {
		if f.group != group {
			group = f.group
			fmt.Fprintf(&b, "\n%s:\n", group)
		}
		const column = 28
		indent := "\n" + strings.Repeat(" ", column)
		spelling := fmt.Sprintf("  %-*s", column-2, f.spelling())
		if !strings.HasSuffix(spelling, "  ") {
			spelling = strings.TrimRight(spelling, " ") + indent
		}
		fmt.Fprintf(&b, "%s%s\n", spelling, strings.ReplaceAll(f.help, "\n", indent))
	}
	if slices.ContainsFunc(c.flags(), func(f flagRow) bool { return f.name == "rate" }) {
		fmt.Fprintf(&b, "\n%s\n", limitHelp)
	}
	fmt.Fprintf(&b, "\nExamples:\n%s\n", c.examples)
	return b.String()
}

const limitHelp = `LIMIT is RATE[,ALGORITHM][,burst=N][,slots=N]. A RATE is a count (100/s,
30/min, 5/15s, 1/day), bytes (64kB/s, 1MiB/s), bits (8Mbit/s) or "unlimited".`
