package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

func init() {
	register("udp-dns", "questions and answers: dnsperf with 50 clients, through the relay to dnsmasq", udpSuite(udpDNS))
}

// dnsdistRelay judges each query by its address, and asks nobody but dnsmasq.
var dnsdistRelay = udpRelay{"dnsdist", func(b *bench, from, to int) ([]string, error) {
	config := filepath.Join(b.dir, "dnsdist.conf")
	return []string{"--supervised", "--disable-syslog", "-C", config}, os.WriteFile(config, fmt.Appendf(nil, `
		setSecurityPollSuffix("")
		setLocal("127.0.0.1:%d")
		newServer({address="127.0.0.1:%d"}):setUp()
		addAction(MaxQPSIPRule(1000000000), DropAction())
	`, from, to), 0o600)
}}

// dnsmasqFlags have it answer every name by itself, on loopback.
const dnsmasqFlags = "--keep-in-foreground --conf-file=/dev/null --pid-file= --log-facility=- --no-resolv --no-hosts " +
	"--bind-interfaces --listen-address=127.0.0.1 --address=/#/192.0.2.1 --port"

var dnsperfFigures = regexp.MustCompile(`(?s)Queries completed: +(\d+).*Average Latency \(s\): +([\d.]+)`)

func udpDNS(b *bench, cores cores) error {
	if !b.has("dnsperf") || !b.has("dnsmasq") || !b.has("dnsdist") {
		return nil
	}
	if err := os.WriteFile(filepath.Join(b.dir, "queries"), []byte("www.example.test A\n"), 0o600); err != nil {
		return err
	}
	relays := []udpRelay{throttleRelay(append([]string{"--key", "ip"}, unreached...)...), dnsdistRelay}
	for _, load := range []struct {
		work, flags string
		efficiency  target
	}{
		{"as fast as they are answered", "", timesPeer(1)},
		{"10,000 queries a second", "-Q 10000", target{}},
	} {
		if !b.wants(load.work) {
			continue
		}
		var efficiencies, latencies [2][]float64
		for range max(b.rounds, 1) {
			for i, relay := range relays {
				efficiency, latency, err := b.dnsperf(relay, cores, load.flags)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", load.work, relay.program, err)
				}
				efficiencies[i] = append(efficiencies[i], efficiency)
				latencies[i] = append(latencies[i], latency)
			}
		}
		add := func(work string, u unit, samples [2][]float64, goal target) {
			b.add(row{work: work, unit: u, ours: percentile(samples[0], 50), peer: "dnsdist", theirs: percentile(samples[1], 50), target: goal})
		}
		add(load.work, moreIsBetter("/CPU s"), efficiencies, load.efficiency)
		add(load.work+", mean latency", udpMicroseconds, latencies, timesPeer(1))
	}
	return nil
}

// dnsperf returns the queries answered per second of the relay's CPU time, and their mean latency in µs.
func (b *bench) dnsperf(relay udpRelay, cores cores, flags string) (efficiency, latency float64, err error) {
	far, err := b.startUDP(cores.load, "dnsmasq", nil, func(port int) ([]string, error) {
		return append(strings.Fields(dnsmasqFlags), strconv.Itoa(port)), nil
	})
	if err != nil {
		return 0, 0, err
	}
	defer far.stop()
	near, err := b.startRelay(relay, cores.relay, far.port)
	if err != nil {
		return 0, 0, err
	}
	defer near.stop()
	efficiency, err = near.perCPUSecond(func() (answered int, err error) {
		args := strings.Fields(fmt.Sprintf("-s 127.0.0.1 -p %d -d queries -c 50 -l 1.5 -t 1 %s", near.port, flags))
		report, err := b.onCore(cores.load, "dnsperf", args).CombinedOutput()
		found := dnsperfFigures.FindSubmatch(report)
		if err != nil || found == nil {
			return 0, errors.Join(err, fmt.Errorf("dnsperf gave no figures:\n%s", report))
		}
		_, err = fmt.Sscan(string(found[1])+" "+string(found[2]), &answered, &latency)
		return answered, err
	})
	return efficiency, latency * 1e6, err
}
