package report

import (
	"maps"
	"math"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/throttle/throttle/shaper"
)

// ServeMetrics answers Prometheus on listener, until stop. Shared says that the limit is in a store.
func ServeMetrics(listener net.Listener, totals func() Totals, shared bool) (stop func()) {
	var scraping sync.Mutex
	highest := map[string]int64{}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
			scraping.Lock()
			defer scraping.Unlock()
			page{out, "throttle_", highest}.job(totals(), shared)
		}),
	)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	const patience = 10 * time.Second
	server := &http.Server{Handler: mux, ReadTimeout: patience, WriteTimeout: patience, IdleTimeout: 5 * time.Minute}
	go func() { _ = server.Serve(listener) }() // until Close
	return func() { _ = server.Close() }
}

// A page turns one reading of the totals into metrics, so that they add up.
type page struct {
	out    chan<- prometheus.Metric
	prefix string
	// highest keeps a counter from falling when a failed send is recounted,
	// which Prometheus would take for a restart.
	highest map[string]int64
}

func (p page) job(t Totals, shared bool) {
	p.account(&t.Account)
	p.flag("paused", "1 during a pause.", t.Paused)
	if shared {
		p.flag("store_up", "1 while the shared store answers.", t.StoreError == "")
	}
	if t.Replies == nil {
		return
	}
	page{p.out, p.prefix + "reply_", p.highest}.account(t.Replies)
	p.gauge("sessions", "Clients that have a socket to upstream.", *t.Sessions)
	p.counter("sessions_opened", "Sessions begun.", *t.SessionsOpened)
	p.counter("sessions_evicted", "Sessions ended early, to make room.", *t.SessionsEvicted)
}

func (p page) account(a *Account) {
	p.counter("received", "Units (lines, raw bytes or datagrams) received.", a.Received)
	p.counter("forwarded", "Units forwarded.", a.Forwarded)
	p.counter("received_bytes", "Bytes received.", a.ReceivedBytes)
	p.counter("forwarded_bytes", "Bytes forwarded.", a.ForwardedBytes)
	p.counter("dropped_bytes", "Bytes dropped.", a.DroppedBytes)
	p.gauge("queued", "Units waiting.", a.Queued)
	p.gauge("queued_bytes", "Bytes waiting.", a.ReceivedBytes-a.ForwardedBytes-a.DroppedBytes)
	p.gauge("keys", "Keys remembered.", int64(a.Keys))
	if a.KernelOverflows != nil {
		p.counter("kernel_overflows", "Datagrams that the kernel dropped before they could be read.", *a.KernelOverflows)
	}

	// A series that starts at zero lets rate() see the first drop.
	dropped := map[shaper.Reason]int64{
		shaper.ReasonRate: 0, shaper.ReasonOversize: 0, shaper.ReasonQueue: 0, shaper.ReasonDelay: 0,
		shaper.ReasonCoDel: 0, shaper.ReasonPaused: 0, shaper.ReasonStore: 0, shaper.ReasonSend: 0,
	}
	maps.Copy(dropped, a.DroppedBy)
	for reason, n := range dropped {
		p.add("dropped_total", "Units dropped, by reason.", prometheus.CounterValue, float64(n), prometheus.Labels{"reason": string(reason)})
	}
	p.limits("rate", a.Limits)
	p.limits("total", a.Total)
}

func (p page) limits(flag string, limits []shaper.Limit) {
	for measure, name := range map[shaper.Measure]string{shaper.Units: "units", shaper.Bytes: "bytes"} {
		lowest := math.Inf(1)
		for _, l := range limits {
			if l.Measure == measure && !l.IsUnlimited() {
				lowest = min(lowest, float64(l.Count)/l.Period.Seconds())
			}
		}
		if !math.IsInf(lowest, 1) {
			p.add("limit_"+name+"_per_second", "The lowest limit in force, in "+name+".", prometheus.GaugeValue, lowest, prometheus.Labels{"flag": flag})
		}
	}
}

func (p page) counter(name, help string, n int64) {
	n = max(n, p.highest[p.prefix+name])
	p.highest[p.prefix+name] = n
	p.add(name+"_total", help, prometheus.CounterValue, float64(n), nil)
}

func (p page) gauge(name, help string, n int64) {
	p.add(name, help, prometheus.GaugeValue, float64(n), nil)
}

func (p page) flag(name, help string, set bool) {
	var n int64
	if set {
		n = 1
	}
	p.gauge(name, help, n)
}

func (p page) add(name, help string, kind prometheus.ValueType, value float64, labels prometheus.Labels) {
	p.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(p.prefix+name, help, nil, labels), kind, value)
}
