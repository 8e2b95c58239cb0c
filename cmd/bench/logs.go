package main

import (
	"fmt"
	"time"
)

func init() {
	suites["logs"] = suite{about: "dropping by key, pattern, column and event time; replay", run: func(b *bench) {
		selectors(b)
		keyFeatures(b)
		replayTiming(b)
	}}
}

func gawk(program string) peer { return peer{"gawk", "gawk '" + program + "'"} }

// selectors sets each beside a tool that does the same job. The slower the peer, the smaller the input.
func selectors(b *bench) {
	// As `-r 5/s,fixed` does, this keeps five lines of each second.
	const byMktime = `{ t = mktime(substr($1, 1, 4) " " substr($1, 6, 2) " " substr($1, 9, 2) " " substr($2, 1, 2) " " substr($2, 4, 2) " " substr($2, 7, 2), 1) } c[t]++ < 5`
	for _, c := range []struct {
		limit, flags string
		input        corpus
		mb, ratio    float64
		peer         peer
	}{
		{"5/day", `-k field:1`, accessLog, logMB, 3, gawk(`c[$1]++ < 5`)},
		{"5/day", `-k json:kubernetes.pod`, jsonLog, 200, 10, peer{"jq", `jq -c .kubernetes.pod`}},
		{"5/day", `-k csv:user`, csvTable, 40, 3, peer{"mlr", "mlr --csv head -n 5 -g user"}},
		{"5/day", `-k logfmt:user`, appLog, logMB, 1, gawk(`match($0, / user=[^ ]*/) && c[substr($0, RSTART, RLENGTH)]++ < 5`)},
		{"5/day", `-k 'regex:user=(\w+)'`, appLog, logMB, 1, gawk(`match($0, /user=\w+/) && c[substr($0, RSTART, RLENGTH)]++ < 5`)},
		{"5/day", `-k pattern`, appLog, 40, 2, gawk(`{ k = $0; gsub(/[0-9a-f]*[0-9][0-9a-f]*/, "#", k) } c[k]++ < 5`)},
		{"5/day", `--pass 'ERROR|FATAL'`, appLog, logMB, 1, gawk(`/ERROR|FATAL/ || n++ < 5`)},
		{"5/day", `--pass '(?i)error'`, appLog, logMB, 1, gawk(`BEGIN { IGNORECASE = 1 } /error/ || n++ < 5`)},
		{"5/day", `--pass '\bERROR\b'`, appLog, logMB, 1, gawk(`/\yERROR\y/ || n++ < 5`)},
		{"5/day", `--record-start '^\S'`, appLog, logMB, 1, gawk(`/^\S/ { keep = n++ < 5 } keep`)},
		{"5/day", `--record-start '^\d{4}-\d\d-\d\d'`, appLog, logMB, 1, gawk(`/^[0-9]{4}-[0-9][0-9]-[0-9][0-9]/ { keep = n++ < 5 } keep`)},
		{"5/s,fixed", `--time auto`, appLog, 40, 2, gawk(byMktime)},
	} {
		if r := (row{work: "`" + c.flags + "`", unit: megabytesPerSecond, target: timesPeer(c.ratio)}); b.wants(r.work) {
			fromLog := " < " + b.input(c.input, c.mb)
			b.compareScripts(r, c.mb, "throttle --drop -q -r "+c.limit+" "+c.flags+fromLog, peer{c.peer.program, c.peer.script + fromLog})
		}
	}
}

// keyFeatures measures what each feature takes from the speed of plain keys.
func keyFeatures(b *bench) {
	const mb = 200
	var limits []byte
	for seen, s := map[string]bool{}, newSource(); len(seen) < 10_000; {
		if address := s.address(); !seen[address] {
			seen[address] = true
			limits = fmt.Appendf(limits, "%s=%d/day\n", address, 3+s.IntN(5))
		}
	}
	for _, c := range []struct {
		work, flags string
		target      target
	}{
		{"a second `--key`", "-k field:6", timesPeer(0.75)},
		{"`--rate-for` with 10,000 entries", "--rate-for @" + b.write("limits", limits), timesPeer(0.75)},
		{"`--summary`", "--summary", timesPeer(0.75)},
		{"`--cost`", "-r '1M tokens/day' --cost field:10", target{}},
		{"event time with keys", "--time auto", target{}},
	} {
		if r := (row{work: c.work, unit: megabytesPerSecond, target: c.target}); b.wants(r.work) {
			plain := "throttle -r 5/day --drop -q -k field:1 < " + b.input(accessLog, mb)
			b.compare(r, b.speedOf(mb, plain+" "+c.flags), side{"one plain key", b.speedOf(mb, plain)})
		}
	}
}

// replayTiming compares when each line arrives with when it was due.
func replayTiming(b *bench) {
	r := row{work: "`--speed 10`, 99th-percentile error", unit: milliseconds, target: atMost(2)}
	if !b.wants(r.work) {
		return
	}
	const speed, length = 10, 3 * time.Second
	log, logged := timedLog()
	logged = append([]time.Duration{0}, logged...) // a scene sends its first line twice
	arrivals := b.watch(fmt.Sprintf("throttle --time auto --speed %d", speed), scene{input: log, length: length})
	var errs []time.Duration
	for _, a := range arrivals {
		for range a.lines {
			errs = append(errs, (a.at - arrivals[0].at - logged[len(errs)]/speed).Abs())
		}
	}
	r.ours = percentile(errs, 99).Seconds() * 1000
	b.add(r)
}

// timedLog returns 50 minutes of lines in order, a hundred a second on average, and the time of each.
func timedLog() (log []byte, logged []time.Duration) {
	s := newSource()
	for at := time.Duration(0); at < 50*time.Minute; at += time.Duration(s.ExpFloat64() * float64(10*time.Millisecond)) {
		log = fmt.Appendln(log, s.now.Add(at).Format(time.RFC3339Nano), s.address(), s.path())
		logged = append(logged, at)
	}
	return log, logged
}
