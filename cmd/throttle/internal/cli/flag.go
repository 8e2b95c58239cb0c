package cli

import (
	"fmt"
	"slices"
)

// A Flag is all there is to know of a flag. Parsing, help, the man page and
// completions are made from it.
type Flag struct {
	Name, Short string
	Arg         string // the value's name in the help; empty for a switch
	Bare        string // the value it has without "=", if that may be left out
	Group       Group
	Help        string // one sentence, in lower case, with no full stop
	Set         Setter

	Repeats  bool     // it may be given again, with another value
	Needs    string   // a flag without which it means nothing, as [Parsed.Given] names it
	Excludes []string // flags that contradict it; one of each pair names the other
	Why      string   // the hint when Needs or Excludes refuses it; may be empty
	Offer    Offer    // for its value
}

// An Offer is what a shell suggests for a value or an operand.
type Offer struct {
	Words []string // one that ends in a colon is only the start of a value
	Files bool
}

// Files offers the names of files.
var Files = Offer{Files: true}

// Words offers the given words.
func Words(words ...string) Offer { return Offer{Words: words} }

// A Group is a heading in the help. Groups are shown in the order of their values:
// a command's own, and then the others by how often they are used.
type Group int

// The groups.
const (
	Running Group = iota
	Taking
	Comparing
	Limits
	Excess
	Keys
	Reports
	Lines
	Times
	Link
	Replay
	Sharing
	Addresses
	Sessions
	About
)

func (g Group) String() string {
	return [...]string{
		Addresses: "Addresses", Running: "Running", Taking: "Taking", Comparing: "Comparing",
		Limits: "Limits", Excess: "Excess", Keys: "Keys", Lines: "Lines", Times: "Timestamps", Link: "Link",
		Sessions: "Sessions", Replay: "Replay", Sharing: "Sharing", Reports: "Reports", About: "About",
	}[g]
}

// Spelling is the flag as the help shows it: "-r, --rate LIMIT".
func (f Flag) Spelling() string {
	text := "    --" + f.Name
	if f.Short != "" {
		text = fmt.Sprintf("-%s, --%s", f.Short, f.Name)
	}
	switch {
	case f.Bare != "":
		return text + "[=" + f.Arg + "]"
	case f.Arg != "":
		return text + " " + f.Arg
	}
	return text
}

// names are the ways to type the flag.
func (f Flag) names() []string {
	if f.Short == "" {
		return []string{"--" + f.Name}
	}
	return []string{"-" + f.Short, "--" + f.Name}
}

// Flags is a table of flags.
type Flags []Flag

// Has reports whether the table has the named flag.
func (table Flags) Has(name string) bool {
	return slices.ContainsFunc(table, func(f Flag) bool { return f.Name == name })
}

// Only returns the named flags, for a command that takes part of a shared table.
func (table Flags) Only(names ...string) Flags {
	return slices.DeleteFunc(slices.Clone(table), func(f Flag) bool { return !slices.Contains(names, f.Name) })
}

// Without returns all but the named flags.
func (table Flags) Without(names ...string) Flags {
	return slices.DeleteFunc(slices.Clone(table), func(f Flag) bool { return slices.Contains(names, f.Name) })
}

// Describe returns the table with another help text for one flag.
func (table Flags) Describe(name, help string) Flags {
	return table.Edit(func(f *Flag) { f.Help = help }, name)
}

// Edit returns the table with the named flags changed.
func (table Flags) Edit(edit func(*Flag), names ...string) Flags {
	table = slices.Clone(table)
	for i := range table {
		if slices.Contains(names, table[i].Name) {
			edit(&table[i])
		}
	}
	return table
}
