package main

import "fmt"

func init() {
	suites["memory"] = suite{about: "peak memory at the limits of size and count", run: memory}
}

func memory(b *bench) {
	// A million keys each send a line in several slots of a day. At 231 lines a
	// second, a round of them takes just over one of its twenty slots.
	const busyKeys = `awk 'BEGIN { for (i = 0; i < %d * 1e6; i++) printf "%%d %%d\n", 1800000000 + i/231, i %% 1e6 }' |
		$METER throttle -r 100/day,%s --drop -q --time field:1 -k field:2 > /dev/null`
	for _, c := range []struct {
		work   string
		mostMB float64
		script string
	}{
		{"a 2 GB line", 32, "head -c 2000000000 /dev/zero | $METER throttle -r 100/s | cat"},
		{"a full queue of 1-byte lines", 160, "yes | $METER timeout 2 throttle -r 1/h --drop --max-delay 500ms | cat; true"},
		{"a full queue of lines that each have a key", 160, "seq 1000000000 | $METER timeout 2 throttle -r 1/h -k line --total 1000/s | cat; true"},
		{"ten million keys", 200, "seq 10000000 | $METER throttle -r 1/h --drop -q -k line | cat"},
		{"a million keys of 500 bytes", 200, "seq -f %0500.0f 1000000 | $METER throttle -r 1/h --drop -q -k line | cat"},
		{"a million busy keys, sliding", 400, fmt.Sprintf(busyKeys, 3, "sliding")},
		{"a million busy keys, rolling", 400, fmt.Sprintf(busyKeys, 21, "rolling")},
	} {
		b.peakMemory(c.work, atMost(c.mostMB), c.script)
	}
}
