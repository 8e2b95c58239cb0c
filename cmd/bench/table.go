package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// A row is one figure of ours, with the peer's and the target if it has them.
type row struct {
	work   string
	unit   unit
	ours   float64
	peer   string // empty if none ran
	theirs float64
	target target
}

// A unit names what a figure counts, and knows which way is better.
type unit struct {
	symbol       string
	lessIsBetter bool
}

func moreIsBetter(symbol string) unit { return unit{symbol, false} }
func lessIsBetter(symbol string) unit { return unit{symbol, true} }

// A target bounds our figure or its ratio to the peer's. The zero target asks nothing.
type target struct {
	kind  targetKind
	bound float64
}

type targetKind int

const (
	noTarget targetKind = iota
	upperBound
	lowerBound
	ratioBound
)

func atMost(figure float64) target   { return target{upperBound, figure} }
func atLeast(figure float64) target  { return target{lowerBound, figure} }
func timesPeer(ratio float64) target { return target{ratioBound, ratio} }

// ratio is how many times better our figure is than the peer's.
func (r row) ratio() float64 {
	if r.unit.lessIsBetter {
		return r.theirs / r.ours
	}
	return r.ours / r.theirs
}

// judge returns the target in words, and the verdict.
func (r row) judge() (goal, verdict string) {
	var met bool
	switch bound := r.target.bound; r.target.kind {
	case noTarget:
		return "", ""
	case upperBound:
		goal, met = "at most "+r.unit.format(bound), r.ours <= bound
	case lowerBound:
		goal, met = "at least "+r.unit.format(bound), r.ours >= bound
	case ratioBound:
		goal, met = figure(bound)+"x", r.ratio() >= bound
		if r.peer == "" {
			return goal, "no peer"
		}
	}
	if met {
		return goal, "met"
	}
	return goal, "MISSED"
}

func (r row) cells() []string {
	var theirs, ratio string
	if r.peer != "" {
		theirs = r.peer + " " + r.unit.format(r.theirs)
		if r.ours != 0 {
			ratio = figure(r.ratio()) + "x"
		}
	}
	goal, verdict := r.judge()
	return []string{r.work, r.unit.format(r.ours), theirs, ratio, goal, verdict}
}

func (u unit) format(v float64) string { return strings.TrimSpace(figure(v) + " " + u.symbol) }

// figure rounds to three significant digits, or to a whole number if that has more.
func figure(v float64) string {
	if math.Abs(v) >= 100 {
		return humanize.Commaf(math.Round(v))
	}
	if math.Abs(v) < 0.001 {
		return "0"
	}
	return fmt.Sprintf("%.3g", v)
}

// A table collects the results of one suite.
type table struct {
	rows  []row
	notes []string
}

func (t *table) add(r row) { t.rows = append(t.rows, r) }

// note adds a sentence under the table, once.
func (t *table) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(t.notes, note) {
		t.notes = append(t.notes, note)
	}
}

func (t *table) print(w io.Writer) {
	if len(t.rows) > 0 {
		lines := [][]string{{"Work", "Ours", "Peer", "Ratio", "Target", "Result"}}
		for _, r := range t.rows {
			lines = append(lines, r.cells())
		}
		printMarkdown(w, lines)
	}
	for _, note := range t.notes {
		fmt.Fprintf(w, "\n%s\n", note)
	}
}

// printMarkdown prints an aligned table whose first line is the heading.
func printMarkdown(w io.Writer, lines [][]string) {
	aligned := tabwriter.NewWriter(w, 0, 0, 1, ' ', 0)
	rule := slices.Repeat([]string{"---"}, len(lines[0]))
	for _, cells := range slices.Concat(lines[:1], [][]string{rule}, lines[1:]) {
		for _, cell := range cells {
			fmt.Fprintf(aligned, "| %s\t", strings.ReplaceAll(cell, "|", `\|`))
		}
		fmt.Fprintln(aligned, "|")
	}
	aligned.Flush()
}
