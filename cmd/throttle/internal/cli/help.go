package cli

import (
	"fmt"
	"slices"
	"strings"
)

const (
	helpWidth  = 80
	helpColumn = 28 // where the description of a flag starts
)

const limitHelp = `LIMIT is RATE[,ALGORITHM][,burst=N][,slots=N][,local]. A RATE is a count (100/s,
30/min, 5/15s, 1/day), bytes (64kB/s, 1MiB/s), bits (8Mbit/s), tokens
("90k tokens/min", with --cost) or "unlimited".`

// Help is the text of c's --help.
func (p *Program) Help(c *Command) string {
	var b strings.Builder
	if c == p.Pipe {
		fmt.Fprintf(&b, "%s\n\n", p.Intro)
	}
	fmt.Fprintf(&b, "Usage: %s %s\n\n%s\n", c.Title(), c.Usage, c.About)

	table := c.Flags()
	if len(c.Common) > 0 {
		b.WriteString("\nCommon flags:\n")
	}
	for _, name := range c.Common {
		for _, f := range table.Only(name) {
			writeFlag(&b, f)
		}
	}
	rest := table.Without(c.Common...)
	for i, f := range rest {
		if i == 0 || f.Group != rest[i-1].Group {
			fmt.Fprintf(&b, "\n%s:\n", f.Group)
		}
		writeFlag(&b, f)
	}
	if slices.ContainsFunc(table, func(f Flag) bool { return f.Arg == "LIMIT" }) {
		fmt.Fprintf(&b, "\n%s\n", limitHelp)
	}
	if c == p.Pipe {
		b.WriteString("\nCommands, each with a --help of its own:\n")
		for _, other := range p.Commands {
			fmt.Fprintf(&b, "  %-12s%s\n", other.Name, other.Summary)
		}
	}
	fmt.Fprintf(&b, "\nExamples:\n%s\n", c.Examples)
	return b.String()
}

// writeFlag writes a flag and, in a column beside it, its description.
func writeFlag(b *strings.Builder, f Flag) {
	line := "  " + f.Spelling() + " "
	if len(line) >= helpColumn {
		fmt.Fprintln(b, strings.TrimRight(line, " "))
		line = ""
	}
	for word := range strings.FieldsSeq(f.Help) {
		if len(line)+1+len(word) > helpWidth {
			fmt.Fprintln(b, line)
			line = ""
		}
		line = fmt.Sprintf("%-*s %s", helpColumn-1, line, word)
	}
	fmt.Fprintln(b, line)
}
