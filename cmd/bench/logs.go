package main

import "fmt"

func init() { register("logs", "dropping by key, pattern, column and event time; replay", logs) }

func gawk(program string) peer { return peer{"gawk", "gawk '" + program + "'"} }

func logs(b *bench) error {
	for _, part := range []func(*bench) error{selectors, logFeatures, keyFeatures, replayTiming} {
		if err := part(b); err != nil {
			return err
		}
	}
	return nil
}

func selectors(b *bench) error {
	for _, c := range []struct {
		flags string
		input corpus
		ratio float64
		peers []peer
	}{
		{`-k field:1`, accessLog, 3, []peer{gawk(`c[$1]++ < 5`), {"mawk", `mawk 'c[$1]++ < 5'`}}},
		{`-k json:kubernetes.pod`, jsonLog, 10, []peer{{"jq", `jq -c .kubernetes.pod`}}},
		{`-k logfmt:user`, appLog, 1, []peer{gawk(`match($0, / user=[^ ]*/) && c[substr($0, RSTART, RLENGTH)]++ < 5`)}},
		{`-k 'regex:^(\S+)'`, accessLog, 1, []peer{gawk(`match($0, /^\S+/) && c[substr($0, 1, RLENGTH)]++ < 5`)}},
		{`-k 'regex:user=(\w+)'`, appLog, 1, []peer{gawk(`match($0, /user=\w+/) && c[substr($0, RSTART, RLENGTH)]++ < 5`)}},
		{`--pass ERROR`, appLog, 1, []peer{gawk(`/ERROR/ || n++ < 5`)}},
		{`--pass 'ERROR|FATAL'`, appLog, 1, []peer{gawk(`/ERROR|FATAL/ || n++ < 5`)}},
		{`--pass '(?i)error'`, appLog, 1, []peer{gawk(`BEGIN { IGNORECASE = 1 } /error/ || n++ < 5`)}},
		{`--pass '\bERROR\b'`, appLog, 1, []peer{gawk(`/\yERROR\y/ || n++ < 5`)}},
		{`--pass '" 404 '`, accessLog, 1, []peer{gawk(`/" 404 / || n++ < 5`)}},
		{`--record-start '^\S'`, appLog, 1, []peer{gawk(`/^\S/ { keep = n++ < 5 } keep`)}},
		{`--record-start '^\d{4}-\d\d-\d\d'`, appLog, 1, []peer{gawk(`/^[0-9]{4}-[0-9][0-9]-[0-9][0-9]/ { keep = n++ < 5 } keep`)}},
	} {
		r := row{work: "`" + c.flags + "`", unit: megabytesPerSecond, target: timesPeer(c.ratio)}
		if !b.wants(r.work) {
			continue
		}
		log, err := b.input(c.input, logMB)
		if err != nil {
			return err
		}
		for i := range c.peers {
			c.peers[i].script += " < " + log
		}
		if err := b.race(r, logMB, fmt.Sprintf("throttle -r 5/day --drop -q %s < %s", c.flags, log), c.peers...); err != nil {
			return err
		}
	}
	return nil
}
