package report

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/throttle/throttle/shaper"
)

// ServeMetrics answers Prometheus on listener, until stop. Shared says that the limit is in a store.
func ServeMetrics(listener net.Listener, totals func() Totals, shared bool) (stop func()) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		writeMetrics(w, totals(), shared)
	})
	const timeout = 10 * time.Second
	server := &http.Server{Handler: mux, ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: 5 * time.Minute}
	go func() { _ = server.Serve(listener) }() // until Close
	return func() { _ = server.Close() }
}

// writeMetrics writes one reading of the totals, so that the metrics add up.
func writeMetrics(w io.Writer, t Totals, shared bool) {
	p := page{w}
	p.account("throttle_", &t.Account)
	p.flag("throttle_paused", "1 during a pause.", t.Paused)
	if shared {
		p.flag("throttle_store_up", "1 while the shared store answers.", t.StoreError == "")
	}
	if c := t.Commands; c != nil {
		p.add("throttle_commands_done_total", "Lines whose command succeeded.", c.Done)
		p.add("throttle_commands_failed_total", "Lines whose command failed for good.", c.Failed)
		p.add("throttle_commands_retries_total", "Retries of lines whose command said that it was too fast.", c.Retries)
		p.add("throttle_commands_running", "Commands that run now.", c.Running)
	}
	if t.Replies != nil {
		p.account("throttle_reply_", t.Replies)
		p.add("throttle_sessions", "Clients that have a socket to upstream.", *t.Sessions)
		p.add("throttle_sessions_opened_total", "Sessions begun.", *t.SessionsOpened)
		p.add("throttle_sessions_evicted_total", "Sessions ended early, to make room.", *t.SessionsEvicted)
	}
	if t.Refusals != nil {
		p.add("throttle_refusals_total", "Answers from the host at --to that nothing listens there.", *t.Refusals)
	}
	p.add("go_goroutines", "Goroutines that exist now.", int64(runtime.NumGoroutine()))
	p.process()
}

// A page is the answer to one scrape.
type page struct{ io.Writer }

func (p page) account(prefix string, a *Account) {
	p.add(prefix+"received_total", "Units (lines, raw bytes, commands or datagrams) received.", a.Received)
	p.add(prefix+"forwarded_total", "Units forwarded.", a.Forwarded)
	p.add(prefix+"received_bytes_total", "Bytes received.", a.ReceivedBytes)
	p.add(prefix+"forwarded_bytes_total", "Bytes forwarded.", a.ForwardedBytes)
	p.add(prefix+"dropped_bytes_total", "Bytes dropped.", a.DroppedBytes)
	p.add(prefix+"queued", "Units waiting.", a.Queued)
	p.add(prefix+"queued_bytes", "Bytes waiting.", a.ReceivedBytes-a.ForwardedBytes-a.DroppedBytes)
	p.add(prefix+"keys", "Keys remembered.", int64(a.Keys))
	if a.KernelOverflows != nil {
		p.add(prefix+"kernel_overflows_total", "Datagrams that the kernel dropped before they could be read.", *a.KernelOverflows)
	}
	p.drops(prefix, a.DroppedBy)
	p.limits(prefix, a, shaper.Units, "units")
	p.limits(prefix, a, shaper.Bytes, "bytes")
	p.limits(prefix, a, shaper.Tokens, "tokens")
}

func (p page) drops(prefix string, counts map[shaper.Reason]int64) {
	// A series that starts at zero lets rate() see the first drop.
	all := map[shaper.Reason]int64{
		shaper.ReasonRate: 0, shaper.ReasonOversize: 0, shaper.ReasonQueue: 0, shaper.ReasonDelay: 0,
		shaper.ReasonCoDel: 0, shaper.ReasonPaused: 0, shaper.ReasonStore: 0, shaper.ReasonSend: 0,
	}
	maps.Copy(all, counts)
	name := prefix + "dropped_total"
	p.describe(name, "Units dropped, by reason.")
	for _, reason := range slices.Sorted(maps.Keys(all)) {
		p.printf("%s{reason=%q} %d\n", name, reason, all[reason])
	}
}

// limits adds the lowest rate of a measure, for --rate and for --total.
func (p page) limits(prefix string, a *Account, measure shaper.Measure, noun string) {
	name := prefix + "limit_" + noun + "_per_second"
	var samples bytes.Buffer
	add := func(flag string, limits []shaper.Limit) {
		lowest := math.Inf(1)
		for _, l := range limits {
			if l.Measure == measure && !l.IsUnlimited() {
				lowest = min(lowest, float64(l.Count)/l.Period.Seconds())
			}
		}
		if !math.IsInf(lowest, 1) {
			metrics.WriteGaugeFloat64(&samples, fmt.Sprintf("%s{flag=%q}", name, flag), lowest)
		}
	}
	add("rate", a.Limits)
	add("total", a.Total)
	if samples.Len() > 0 {
		p.describe(name, "The lowest limit in force, in "+noun+".")
		p.printf("%s", &samples)
	}
}

// process adds the process metrics that every Prometheus client has. The
// library knows more, but describes none, and promtool wants a description.
func (p page) process() {
	help := map[string]string{
		"process_cpu_seconds_total":     "CPU time used, user and system.",
		"process_resident_memory_bytes": "Memory in use.",
		"process_virtual_memory_bytes":  "Address space in use.",
		"process_start_time_seconds":    "When the process started, in Unix time.",
		"process_open_fds":              "Open file descriptors.",
		"process_max_fds":               "The limit on open file descriptors.",
	}
	var all bytes.Buffer
	metrics.WriteProcMetrics(&all)
	metrics.WriteFDMetrics(&all)
	for sample := range strings.Lines(all.String()) {
		if name, _, _ := strings.Cut(sample, " "); help[name] != "" {
			p.describe(name, help[name])
			p.printf("%s", sample)
		}
	}
}

func (p page) add(name, help string, n int64) {
	p.describe(name, help)
	p.printf("%s %d\n", name, n)
}

func (p page) flag(name, help string, set bool) {
	var n int64
	if set {
		n = 1
	}
	p.add(name, help, n)
}

// describe begins a metric: a counter if its name ends in _total, and otherwise a gauge.
func (p page) describe(name, help string) {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	p.printf("# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

func (p page) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(p, format, args...) // a scraper that has left needs no page
}
