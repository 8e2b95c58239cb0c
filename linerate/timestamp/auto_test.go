package timestamp

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/linerate/selector"
)

var start = time.Date(2026, 3, 14, 9, 0, 0, 0, time.UTC)

func TestAutoKeepsToTheLinesOwnTimes(t *testing.T) {
	const klog, other = "I0102 15:04:05.000000", "2027-01-01 00:00:00"
	// Each log gives the layout of its line i, with <> for the time, or no <> if it has none.
	for name, log := range map[string]func(i int) (layout, line string){
		"one date in a message": func(i int) (string, string) {
			return klog, "<> 1 a.go:1] " + when(i == 0 || i == 100, "expires "+other)
		},
		"a date in every message": func(int) (string, string) { return klog, "<> 1 a.go:1] expires " + other },
		"dates in continuation lines": func(i int) (string, string) {
			if i%4 > 0 {
				return "", when(i%4 > 1, "\t") + "token expired at " + other
			}
			return time.DateTime, "<> ERROR"
		},
		"a dated title": func(i int) (string, string) {
			if i == 0 {
				return "", "# exported on " + other + " by ann"
			}
			return time.DateTime, "<> INFO"
		},
		"no fixed field, and dates after it": func(i int) (string, string) {
			return time.DateTime, strings.Repeat("word ", i%3) + "at <>" + when(i%4 == 0, " and due "+other)
		},
		"a field that sometimes moves": func(i int) (string, string) {
			return time.DateTime, "[" + when(i%30 == 29, "worker ") + "pool] <> INFO"
		},
		"JSON in any order": func(i int) (string, string) {
			return time.RFC3339, "{" + when(i%2 == 0, `"log":"`+other+`",`) + `"time":"<>"}`
		},
		"JSON under two names": func(i int) (string, string) {
			return time.RFC3339, `{"due":"` + other + `","` + when(i%3 == 0, "@") + `timestamp":"<>"}`
		},
		"a new spelling": func(i int) (string, string) {
			if i < 100 {
				return time.RFC3339, "<> a"
			}
			return time.Stamp, "<> a"
		},
		"a new place": func(i int) (string, string) {
			if i < 100 {
				return time.RFC3339, "<> a"
			}
			return "02/Jan/2006:15:04:05 -0700", "::1 - - [<>] due " + other
		},
	} {
		var units [][]byte
		for i := range 200 {
			layout, line := log(i)
			units = append(units, []byte(strings.Replace(line, "<>", start.Add(time.Duration(i)*time.Second).Format(layout), 1)+"\n"))
		}
		p := newParser(t, "", "")
		p.Sample(units[:64])
		for i, unit := range units {
			layout, _ := log(i)
			got, ok := p.Time(unit)
			want := start.Add(time.Duration(i) * time.Second)
			if ok != (layout != "") || ok && time.Unix(0, got).UTC().Format(time.Stamp) != want.Format(time.Stamp) {
				t.Errorf("%s: %q is %v, %v", name, unit, time.Unix(0, got).UTC(), ok)
				break
			}
		}
	}
}

func TestAMessagesDateDoesNotStandInForAnUnreadTime(t *testing.T) {
	const date = "2027-01-01 00:00:00"
	for before, want := range map[string]bool{
		"1773478801.250 expires ":                     false,
		"1773478801250 expires ":                      false,
		"260314 090001 INFO expires ":                 false,
		"[09:00:01] expires ":                         false,
		"14.03.2026 09:00:01,250 expires ":            false,
		`{"ts":"14/03/2026 09:00:01","msg":"expires `: false,
		"[09:00:01] ":                                 true, // as a build server prefixes a log
		"1773478801 ":                                 true,
		"4711 web-1 ":                                 true,
		"00:11:22:33:44:55 seen ":                     true,
		"2001:db8:11:22:33::1 - ann [":                true,
	} {
		unit := []byte(before + date + "\n")
		p := newParser(t, "", "")
		p.Sample([][]byte{unit, unit, unit})
		if _, got := p.Time(unit); got != want {
			t.Errorf("%q has a time: %v", unit, got)
		}
	}
}

func TestANamedTimeIsBelievedHoweverFarOff(t *testing.T) {
	p := newParser(t, "", "")
	p.Time([]byte(`{"ts":1600000000}`))
	if got := timeOf(p, `{"time":1773478801}`); got != "2026-03-14T09:00:01Z" {
		t.Errorf("got %s", got)
	}
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func TestASampleTakesUpADistantSpelling(t *testing.T) {
	p := newParser(t, "", "")
	var later [][]byte
	for i := range 5 {
		p.Time(fmt.Appendf(nil, "2020-01-01T00:00:0%dZ a", i))
		later = append(later, fmt.Appendf(nil, "1:M 14 Mar 2026 09:00:0%d b", i))
	}
	if got := timeOf(p, string(later[0])); got != none {
		t.Errorf("one distant date was believed: %s", got)
	}
	p.Sample(later)
	if got := timeOf(p, string(later[0])); got != "2026-03-14T09:00:00Z" {
		t.Errorf("got %s", got)
	}
}

func TestAutoInATable(t *testing.T) {
	table, _ := selector.NewTable("")
	if _, err := table.ReadHeader([]byte("note,Time,status\n")); err != nil {
		t.Fatal(err)
	}
	p, _ := NewTableParser(table, "")
	if got := timeOf(p, "2020-01-01 00:00:00,2026-03-14 09:00:01,200\n"); got != "2026-03-14T09:00:01Z" {
		t.Errorf("got %s", got)
	}
}

func FuzzAuto(f *testing.F) {
	for _, tt := range spellings {
		f.Add(tt.line + "\n" + spellings[0].line + "\n" + tt.line)
	}
	f.Fuzz(func(t *testing.T, log string) {
		var units [][]byte
		for line := range strings.Lines(log) {
			units = append(units, []byte(line))
		}
		p := newParser(t, "", "")
		p.Sample(units)
		for _, unit := range units {
			if got, _ := p.Time(unit); got < 0 {
				t.Errorf("%q is %d", unit, got)
			}
		}
	})
}
