package selector

import (
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, tt := range []struct {
		expr, unit string
		want       bool
	}{
		{`done$`, "done\r\n", true},
		{`done$`, "done\r\n\tat x\r\n", true},
		{`done$`, "done now\n", false},
		{`^\d`, "\uFEFF2026\n", true},
		{`^$`, "\r\n", true},
		{`^$`, "a\nb\n", false},
		{`^\s`, "\r\n", false},
		{`^Caused`, "oops\nCaused by\n", true},
		{`a\sb`, "a\nb\n", false},
		{`a\nb$`, "a\nb\n", true},
		{`(?s)^.{3}\x01`, "a\nb\x01", true},
		{`a`, "never\n", true},
		{`(?i)ошибка`, "ОШИБКА: диск\n", true},
	} {
		p, err := Compile(`never`, tt.expr)
		if err != nil {
			t.Fatal(err)
		}
		if got := p.Match([]byte(tt.unit)); got != tt.want {
			t.Errorf("%s on %q is %v", tt.expr, tt.unit, got)
		}
		if oneLine := !strings.Contains(strings.TrimSuffix(tt.unit, "\n"), "\n"); oneLine && p.MatchLine([]byte(tt.unit)) != tt.want {
			t.Errorf("%s on the line %q is %v", tt.expr, tt.unit, !tt.want)
		}
	}
}
