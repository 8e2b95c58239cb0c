package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/throttle/throttle/shaper"
)

// The words here are shared by the text and the picture.

const strayNote = "A first or last time that lies far from all the others is left out."

// heightNote says what the height of a bar means.
func (r *Result) heightNote() string {
	note := "Height is the amount in the last " + duration(r.limit.Period)
	if r.keyed {
		note += ", all keys together"
	}
	return note + "."
}

func (r *Result) limitName() string {
	if r.keyed {
		return "limit for one key"
	}
	return "limit"
}

// heading names a chart and says when it is.
func (c *chart) heading(name string) string {
	return fmt.Sprintf("%s: %s from %s UTC", name, duration(c.length()), unixEpoch.Add(c.from).UTC().Format("2006-01-02 15:04:05.999999"))
}

// columnNote gives the width of a column, and what the top of a plot hides.
func (r *Result) columnNote(c *chart, top int64) string {
	note := duration(c.step) + " a column"
	if c.step > r.limit.Period {
		note += ", each at its peak"
	}
	if most := slices.Max(c.offered.levels); most > top {
		note += ", offered up to " + r.amount(most)
	}
	return note
}

// amount spells a figure in the unit in which the limit was typed.
func (r *Result) amount(n int64) string {
	switch {
	case r.limit.Measure != shaper.Bytes:
		return humanize.Comma(n)
	case r.limit.Bits:
		return humanize.SIWithDigits(8*float64(n), 3, "bit")
	}
	return humanize.Comma(n) + " B"
}

// widestAmount is the most characters that a label of a scale can have.
func (r *Result) widestAmount() int {
	if r.limit.Bits { // a smaller amount may have more digits
		return len("999.999 Mbit")
	}
	most := max(2*min(r.limit.Count, math.MaxInt64/2), r.offered.most)
	for _, o := range r.outcomes {
		most = max(most, o.forwarded.most)
	}
	return len(r.amount(most))
}

// duration leaves out the zeros of "1h0m0s".
func duration(d time.Duration) string {
	if d == 0 {
		return "0"
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
