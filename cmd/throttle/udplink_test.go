package main

import "testing"

func FuzzParsePercent(f *testing.F) {
	for _, seed := range []string{"0", "0.5%", "100 %", "101%", "NaN%", "-1%", "5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if share, err := parsePercent(text); err == nil && !(0 <= share && share <= 1) {
			t.Errorf("%q is a share of %v", text, share)
		}
	})
}
