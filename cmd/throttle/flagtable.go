package main

import (
	"fmt"

	"github.com/spf13/pflag"
)

// A flagRow is all there is to know of a flag. Parsing, help, the man page and
// completions are made from it.
type flagRow struct {
	name, short string
	arg         string // the value's name; empty for a switch
	bare        string // the value it has without "=", if that may be left out
	choices     []string
	in          kinds
	needs       string // a flag without which it means nothing
	group, help string
	value       func(*options) pflag.Value
}

func (f flagRow) spelling() string {
	text := "    --" + f.name
	if f.short != "" {
		text = fmt.Sprintf("-%s, --%s", f.short, f.name)
	}
	switch {
	case f.bare != "":
		return text + "[=" + f.arg + "]"
	case f.arg != "":
		return text + " " + f.arg
	}
	return text
}

func grouped(group string, rows ...flagRow) []flagRow {
	for i := range rows {
		rows[i].group = group
	}
	return rows
}
