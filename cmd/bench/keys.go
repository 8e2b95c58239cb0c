package main

import (
	"cmp"
	"fmt"
)

func init() { register("keys", "what keys cost in memory and time", keys) }

func keys(b *bench) error {
	return cmp.Or(
		b.memory("10 million keys, peak memory", atMost(200), "seq 10000000 | $METER throttle -r 1/h --drop -q -k line | cat"),
		busyKeys(b, "rolling", 21, 450),
		busyKeys(b, "sliding", 3, 200),
		longKeys(b),
		waitingKeys(b, "each at its own rate", "-r 10000/s", "-r 10/s"),
		waitingKeys(b, "sharing a total", "-r 1000000/s --total 1000000/s", "-r 1000000/s --total 1000000/s"),
	)
}

// busyKeys has a million keys each send a line in several slots of a day. At 231
// lines a second, a round of them takes just over one of its twenty slots.
func busyKeys(b *bench, algorithm string, slots int, mostMB float64) error {
	const script = `awk 'BEGIN { for (i = 0; i < %d * 1e6; i++) printf "%%d %%d\n", 1800000000 + i/231, i %% 1e6 }' |
		$METER throttle -r 100/day,%s --drop -q --time field:1 -k field:2 > /dev/null`
	return b.memory("a million busy keys, "+algorithm+", peak memory", atMost(mostMB), fmt.Sprintf(script, slots, algorithm))
}

func longKeys(b *bench) error {
	r := row{work: "a million keys of 500 bytes, peak memory", unit: lessIsBetter("MB"), peer: "short keys"}
	if !b.wants(r.work) || !b.has("time") {
		return nil
	}
	const script = "seq -f %%0%d.0f 1000000 | $METER throttle -r 1/h --drop -q -k line | cat"
	long, err := b.meter(fmt.Sprintf(script, 500))
	if err != nil {
		return err
	}
	short, err := b.meter(fmt.Sprintf(script, 7))
	if err != nil {
		return err
	}
	r.ours, r.theirs = long.peakMB, short.peakMB
	r.target = atMost(1.1 * short.peakMB) // the peak varies with the collector's timing
	b.add(r)
	return nil
}

// waitingKeys sends lines that take turns among the keys, a million a second in all.
func waitingKeys(b *bench, how, limitForFew, limitForMany string) error {
	r := row{work: "100,000 waiting keys, " + how + ", CPU", unit: lessIsBetter("ns a line"), peer: "100 keys"}
	if !b.wants(r.work) || !b.has("time") {
		return nil
	}
	const lines = 2_000_000
	measure := func(keys int, limit string) (float64, error) {
		used, err := b.meter(fmt.Sprintf("seq %d | awk '{ print $1 %% %d, $1 }' > turns; $METER throttle -k field:1 %s < turns | cat", lines, keys, limit))
		return float64(used.cpu) / lines, err
	}
	var err error
	if r.theirs, err = measure(100, limitForFew); err != nil {
		return err
	}
	if r.ours, err = measure(100_000, limitForMany); err != nil {
		return err
	}
	r.target = atMost(3 * r.theirs)
	b.add(r)
	return nil
}
