package main

import (
	"testing"

	"github.com/throttle/throttle/udp"
)

func FuzzLoss(f *testing.F) {
	for _, seed := range []string{"0", "0.5%", "100 %", "101%", "NaN%", "-1%", "5", "2%,burst=5", "2%,burst=NaN"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var link udp.Link
		if setLoss(&link, text) == nil && !(0 <= link.Loss && link.Loss <= 1 && (link.LossBurst == 0 || link.LossBurst >= 1)) {
			t.Errorf("%q gives %+v", text, link)
		}
	})
}
