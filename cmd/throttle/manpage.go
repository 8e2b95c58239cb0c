package main

import (
	"cmp"
	_ "embed"
	"fmt"
	"regexp"
	"strings"
)

// manReference holds the sections that no table has the words for.
//
//go:embed manpage.roff
var manReference string

func manPage() string {
	var b strings.Builder
	fmt.Fprintf(&b, ".TH THROTTLE 1 \"\" \"throttle %s\" \"User Commands\"\n.nh\n.ad l\n", release)
	b.WriteString(".SH NAME\nthrottle \\- hold lines, bytes or datagrams to a rate\n.SH SYNOPSIS\n.nf\n")
	for _, c := range commands {
		fmt.Fprintf(&b, "\\fB%s\\fR %s\n", c.title(), roff(c.operands))
	}
	b.WriteString(".fi\n.SH DESCRIPTION\n")
	for _, c := range commands {
		fmt.Fprintf(&b, ".SS %s\n%s\n", c.title(), strings.ReplaceAll(roff(c.about), "\n\\&\n", "\n.PP\n"))
	}
	b.WriteString(".SH OPTIONS\nA flag means the same wherever it applies, and is refused elsewhere.\n" +
		"The commands that it applies to follow in brackets; \\fIpipe\\fR is plain \\fBthrottle\\fR.\n")
	group := ""
	for _, f := range flagTable {
		if f.group != group {
			group = f.group
			fmt.Fprintf(&b, ".SS %s\n", group)
		}
		fmt.Fprintf(&b, ".TP\n.B %s\n%s\n", roff(strings.TrimSpace(f.spelling())), roff(f.manHelp()))
	}
	b.WriteString(manReference + ".SH EXAMPLES\n")
	for _, c := range commands {
		fmt.Fprintf(&b, ".PP\n.EX\n%s\n.EE\n", roff(strings.ReplaceAll("\n"+c.examples, "\n  ", "\n")[1:]))
	}
	b.WriteString(".SH SEE ALSO\n.BR pv (1),\n.BR tc (8),\n.BR xargs (1)\n")
	return b.String()
}

func (f flagRow) manHelp() string {
	help := strings.ToUpper(f.help[:1]) + f.helpLine()[1:] + "."
	if f.needs != "" {
		help += " Needs --" + f.needs + "."
	}
	var users []string
	for _, c := range commands {
		if f.in&c.kind != 0 {
			users = append(users, cmp.Or(c.name, "pipe"))
		}
	}
	if f.in == inAll {
		return help
	}
	return help + " [" + strings.Join(users, ", ") + "]"
}

// roff keeps text from being read as requests, and its punctuation fit to paste into a shell.
func roff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "~", `\(ti`, "^", `\(ha`).Replace(text)
	return regexp.MustCompile(`(?m)^(\.|$)`).ReplaceAllString(text, `\&$1`)
}
