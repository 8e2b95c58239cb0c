package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// ManPage returns the manual in roff. The reference, also in roff, holds the
// sections that no table has the words for.
func (p *Program) ManPage(release, date, reference string) string {
	var b strings.Builder
	fmt.Fprintf(&b, ".TH THROTTLE 1 %s \"throttle %s\" \"User Commands\"\n.nh\n.ad l\n", date, release)
	b.WriteString(".SH NAME\nthrottle \\- hold lines, bytes, commands or datagrams to a rate\n.SH SYNOPSIS\n.nf\n")
	for _, c := range p.All() {
		fmt.Fprintf(&b, "\\fB%s\\fR %s\n", c.Title(), roff(c.Usage))
	}
	b.WriteString(".fi\n.SH DESCRIPTION\n")
	for _, c := range p.All() {
		fmt.Fprintf(&b, ".SS %s\n%s\n", c.Title(), strings.ReplaceAll(roff(c.About), "\n\\&\n", "\n.PP\n"))
	}
	b.WriteString(".SH OPTIONS\nA flag is refused where it does not apply.\n" +
		"The commands that it applies to follow in brackets; \\fIpipe\\fR is plain \\fBthrottle\\fR.\n")
	entries := p.manEntries()
	for i, e := range entries {
		if i == 0 || e.Group != entries[i-1].Group {
			fmt.Fprintf(&b, ".SS %s\n", e.Group)
		}
		fmt.Fprintf(&b, ".TP\n.B %s\n%s\n", roff(strings.TrimSpace(e.Spelling())), roff(e.describe()))
	}
	b.WriteString(reference + ".SH EXAMPLES\n")
	for _, c := range p.All() {
		if c != p.Pipe {
			b.WriteString(".PP\n")
		}
		fmt.Fprintf(&b, ".EX\n%s\n.EE\n", roff(strings.ReplaceAll("\n"+c.Examples, "\n  ", "\n")[1:]))
	}
	b.WriteString(".SH SEE ALSO\n.BR pv (1),\n.BR tc (8),\n.BR xargs (1)\n")
	return wrap(b.String())
}

// wrap breaks the long lines of a page's running text, which mandoc's lint wants within 80 bytes.
func wrap(page string) string {
	const width = 80
	var b strings.Builder
	verbatim := false
	for line := range strings.Lines(page) {
		switch line {
		case ".nf\n", ".EX\n", ".fi\n", ".EE\n":
			verbatim = !verbatim
		}
		for !verbatim && line[0] != '.' && len(line) > width {
			space := strings.LastIndexByte(line[:width], ' ')
			if space < 0 {
				break
			}
			b.WriteString(line[:space] + "\n")
			if line = line[space+1:]; line[0] == '.' || line[0] == '\'' {
				line = `\&` + line
			}
		}
		b.WriteString(line)
	}
	return b.String()
}

// A manEntry is a flag, and the commands that describe it in the same words.
type manEntry struct {
	Flag
	commands []string
}

func (p *Program) manEntries() (entries []manEntry) {
	for _, c := range p.All() {
		for _, f := range c.Flags() {
			i := slices.IndexFunc(entries, func(e manEntry) bool { return e.Spelling() == f.Spelling() && e.Help == f.Help && e.Needs == f.Needs })
			if i < 0 {
				i = len(entries)
				entries = append(entries, manEntry{Flag: f})
			}
			entries[i].commands = append(entries[i].commands, cmp.Or(c.Name, "pipe"))
		}
	}
	slices.SortStableFunc(entries, func(a, b manEntry) int { return cmp.Compare(a.Group, b.Group) })
	return entries
}

func (e manEntry) describe() string {
	help := strings.ToUpper(e.Help[:1]) + e.Help[1:] + "."
	if e.Needs != "" {
		help += " Needs --" + e.Needs + "."
	}
	if e.Group == About {
		return help
	}
	return help + " [" + strings.Join(e.commands, ", ") + "]"
}

// roff keeps text from being read as requests, and its punctuation fit to paste into a shell.
func roff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "~", `\(ti`, "^", `\(ha`).Replace(text)
	return regexp.MustCompile(`(?m)^(\.|$)`).ReplaceAllString(text, `\&$1`)
}
