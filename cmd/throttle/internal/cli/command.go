// Package cli turns tables of flags into a command line: parsing, help, shell
// completions and the man page.
package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

// A Command is one of throttle's jobs.
type Command struct {
	Name     string // empty for the pipe
	Usage    string // what follows the name in the usage line
	Summary  string
	About    string
	Examples string
	// Common names the flags that the help shows first.
	Common []string
	// Operands is what a shell offers after the flags.
	Operands Offer
	// RunsProgram says that the operands are another program's command line,
	// so our flags end at the first of them.
	RunsProgram bool
	// New returns the command's options, at their defaults.
	New func() Options
}

// Options hold the values of one command's flags. An implementation embeds [Parsed].
type Options interface {
	// Flags returns the table of the flags that set these options.
	Flags() Flags
	// Run does the command's work, once the flags are parsed.
	Run(operands []string) error

	parsed() *Parsed
}

// Title is the command as it is typed.
func (c *Command) Title() string { return strings.TrimSpace("throttle " + c.Name) }

// noun names the command in a sentence.
func (c *Command) noun() string { return cmp.Or(c.Name, "a pipe") }

// Flags returns the command's table, in the order of the help.
func (c *Command) Flags() Flags { return tableOf(c.New()) }

func tableOf(o Options) Flags {
	p := o.parsed()
	table := append(o.Flags(),
		Flag{Name: "help", Short: "h", Group: About, Help: "show this help", Set: Bool(&p.help)},
		Flag{Name: "version", Short: "V", Group: About, Help: "show the version", Set: Bool(&p.version)},
	)
	slices.SortStableFunc(table, func(a, b Flag) int { return cmp.Compare(a.Group, b.Group) })
	return table
}

// A Program is all the commands.
type Program struct {
	// Pipe is the command that runs when none is named.
	Pipe     *Command
	Commands []*Command
	// Intro opens the help of the pipe, which is also the help of the program.
	Intro   string
	Version func() string
}

// All returns the pipe, and then the commands that have names.
func (p *Program) All() []*Command { return append([]*Command{p.Pipe}, p.Commands...) }

// Find returns the named command, or nil.
func (p *Program) Find(name string) *Command {
	for _, c := range p.Commands {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// Run runs the command that args name.
func (p *Program) Run(args []string) error {
	if len(args) > 0 && args[0] == "help" {
		args = append(args[1:], "--help")
	}
	c := p.Pipe
	if len(args) > 0 && p.Find(args[0]) != nil {
		c, args = p.Find(args[0]), args[1:]
	} else if len(args) > 0 {
		if err := p.refuseMisspelt(args[0]); err != nil {
			return err
		}
	}
	o, operands, err := p.Parse(c, args)
	switch {
	case err != nil:
		return err
	case o.parsed().help:
		_, err = fmt.Print(p.Help(c))
	case o.parsed().version:
		_, err = fmt.Println("throttle", p.Version())
	default:
		err = o.Run(operands)
	}
	return err
}

// refuseMisspelt refuses a first word that is nearly a command, and is no file.
func (p *Program) refuseMisspelt(word string) error {
	if _, err := os.Lstat(word); err == nil || strings.HasPrefix(word, "-") {
		return nil
	}
	for _, c := range p.Commands {
		if oneSlipApart(strings.ToLower(word), c.Name) {
			return Usagef("no command or file is named %q", word).Hint("did you mean %s?", c.Title())
		}
	}
	return nil
}

// oneSlipApart allows one letter to be missing, extra or wrong, or two to be swapped.
func oneSlipApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return swapped || len(a) <= 1 && len(b) <= 1
}

// commandsWith returns the commands that have the named flag, by its long or short name.
func (p *Program) commandsWith(name string) (commands []*Command) {
	for _, c := range p.All() {
		if slices.ContainsFunc(c.Flags(), func(f Flag) bool { return f.Name == name || f.Short == name }) {
			commands = append(commands, c)
		}
	}
	return commands
}
