package main

import (
	"bytes"
	"fmt"
	"io"
	"time"
)

// logFeatures races tables, patterns and event time against tools that do the same job.
func logFeatures(b *bench) error {
	const mb = 40 // the peers take a second or more for that
	// As `-r 5/s,fixed` does, this keeps five lines of each second.
	const byMktime = `{ t = mktime(substr($1, 1, 4) " " substr($1, 6, 2) " " substr($1, 9, 2) " " substr($2, 1, 2) " " substr($2, 4, 2) " " substr($2, 7, 2), 1) } c[t]++ < 5`
	for _, c := range []struct {
		limit, flags string
		input        corpus
		ratio        float64
		peer         peer
	}{
		{"5/day", "-k csv:user", csvTable, 3, peer{"mlr", "mlr --csv head -n 5 -g user"}},
		{"5/day", "-k csv:3", csvTable, 1, peer{"gawk", `gawk -F, 'c[$3]++ < 5'`}},
		{"5/day", "-k pattern", appLog, 2, gawk(`{ k = $0; gsub(/[0-9a-f]*[0-9][0-9a-f]*/, "#", k) } c[k]++ < 5`)},
		{"5/s,fixed", "--time auto", appLog, 2, gawk(byMktime)},
	} {
		r := row{work: "`" + c.flags + "`", unit: megabytesPerSecond, target: timesPeer(c.ratio)}
		if !b.wants(r.work) {
			continue
		}
		log, err := b.input(c.input, mb)
		if err != nil {
			return err
		}
		c.peer.script += " < " + log
		if err := b.race(r, mb, fmt.Sprintf("throttle -r %s --drop -q %s < %s", c.limit, c.flags, log), c.peer); err != nil {
			return err
		}
	}
	return nil
}

// keyFeatures measures what each feature takes from the speed of plain keys.
func keyFeatures(b *bench) error {
	const mb, plain = 200, "throttle -r 5/day --drop -q -k field:1"
	limits, err := b.writeOnce("limits", func(w io.Writer) error {
		var text bytes.Buffer
		for seen, s := map[string]bool{}, newSource(); len(seen) < 10_000; {
			if address := s.address(); !seen[address] {
				seen[address] = true
				fmt.Fprintf(&text, "%s=%d/day\n", address, 3+s.IntN(5))
			}
		}
		_, err := text.WriteTo(w)
		return err
	})
	if err != nil {
		return err
	}
	for _, c := range []struct {
		work, flags string
		target      target
	}{
		{"a second `--key`", "-k field:6", timesPeer(0.75)},
		{"`--rate-for` with 10,000 entries", "--rate-for @" + limits, timesPeer(0.75)},
		{"`--summary`", "--summary", timesPeer(0.75)},
		{"`--cost`", "-r '1M tokens/day' --cost field:10", target{}},
		{"event time with keys", "--time auto", target{}},
	} {
		if !b.wants(c.work) {
			continue
		}
		log, err := b.input(accessLog, mb)
		if err != nil {
			return err
		}
		times, err := b.inTurn(fmt.Sprintf("%s %s < %s", plain, c.flags, log), plain+" < "+log)
		if err != nil {
			return err
		}
		b.add(row{c.work, megabytesPerSecond, mb / times[0].Seconds(), "one plain key", mb / times[1].Seconds(), c.target})
	}
	return nil
}

// replayTiming compares when each line arrives with when it was due.
func replayTiming(b *bench) error {
	r := row{work: "`--speed 10`, 99th-percentile error", unit: lessIsBetter("ms"), target: atMost(2)}
	if !b.wants(r.work) {
		return nil
	}
	const speed, length = 10, 3 * time.Second
	var log bytes.Buffer
	var due []time.Duration
	s := newSource()
	for at := time.Duration(0); at < 100*speed*length; at += time.Duration(s.ExpFloat64() * float64(10*time.Millisecond)) {
		fmt.Fprintln(&log, s.now.Add(at).Format(time.RFC3339Nano), s.address(), s.path())
		due = append(due, at/speed)
	}
	arrivals, err := b.watch(fmt.Sprintf("throttle --time auto --speed %d", speed), scene{input: log.Bytes(), length: length})
	if err != nil {
		return err
	}
	due = append([]time.Duration{0}, due...) // a scene sends its first line twice
	var errs []time.Duration
	for _, a := range arrivals {
		for range a.lines {
			errs = append(errs, (a.at - arrivals[0].at - due[len(errs)]).Abs())
		}
	}
	r.ours = percentile(errs, 99).Seconds() * 1000
	b.add(r)
	return nil
}
