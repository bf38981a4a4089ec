package serve

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/libacs/libacs/wire"
)

// metrics has labels from closed sets only, so no request can add a series or
// put its content in one. That rules out a policy's own reasons.
type metrics struct {
	handler                      http.Handler
	decisions, refusals, reloads *prometheus.CounterVec
	durations                    *prometheus.HistogramVec
	lastReloadWorked             prometheus.Gauge
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), policyInfo{s}, gateLoad{s.gate})
	factory := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		handler:   promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		decisions: counter("acs_decisions_total", "Verdicts given.", "intervention_point", "decision", "runtime_error"),
		refusals:  counter("acs_refused_requests_total", "Requests turned away without a verdict.", "code"),
		reloads:   counter("acs_reloads_total", "Reloads tried.", "outcome"),
		durations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "acs_evaluation_duration_seconds", Help: "Time from a request's arrival to its verdict.",
			Buckets: prometheus.ExponentialBuckets(25e-6, 4, 12),
		}, []string{"intervention_point"}),
		lastReloadWorked: factory.NewGauge(prometheus.GaugeOpts{
			Name: "acs_last_reload_successful", Help: "0 while the policy in use is older than a failed reload.",
		}),
	}
	m.lastReloadWorked.Set(1)
	return m
}

func (m *metrics) countDecision(result *wire.Result, took time.Duration) {
	point := "none"
	if result.PolicyInput != nil {
		point = string(result.PolicyInput.Point)
	}
	code, reserved := strings.CutPrefix(result.Verdict.ReasonText(), wire.ReservedPrefix)
	if !reserved {
		code = ""
	}
	m.decisions.WithLabelValues(point, string(result.Verdict.Decision), code).Inc()
	m.durations.WithLabelValues(point).Observe(took.Seconds())
}

func (m *metrics) countReload(worked bool) {
	outcome, gauge := "failure", 0.0
	if worked {
		outcome, gauge = "success", 1
	}
	m.lastReloadWorked.Set(gauge)
	m.reloads.WithLabelValues(outcome).Inc()
}

// policyInfo reads the digest when scraped, so a scrape never shows two or none.
type policyInfo struct{ server *Server }

var policyInfoDesc = prometheus.NewDesc("acs_policy_info", "The policy in use.", []string{"policy_digest"}, nil)

func (policyInfo) Describe(out chan<- *prometheus.Desc) { out <- policyInfoDesc }

func (p policyInfo) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(policyInfoDesc, prometheus.GaugeValue, 1, p.server.current.Load().digest)
}

// gateLoad reads the gate's budgets when scraped.
type gateLoad struct{ gate *gate }

var (
	turnsDesc   = prometheus.NewDesc("acs_evaluations_in_flight", "Evaluations that hold a turn.", nil, nil)
	bytesDesc   = prometheus.NewDesc("acs_bytes_in_flight", "Bytes of requests and answers in a stage.", []string{"stage"}, nil)
	waitingDesc = prometheus.NewDesc("acs_requests_waiting", "Requests that wait for room in a stage.", []string{"stage"}, nil)
)

func (l gateLoad) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(l, out) }

func (l gateLoad) Collect(out chan<- prometheus.Metric) {
	var turns int64
	for name, stages := range map[string][]*stage{
		"transfer": {&l.gate.transfer}, "running": {&l.gate.running}, "annotating": slices.Collect(maps.Values(l.gate.annotating)),
	} {
		var bytes, waiting int64
		add := func(total *int64, b *budget) {
			used, waiters := b.load()
			*total, waiting = *total+used, waiting+int64(waiters)
		}
		for _, s := range stages {
			add(&bytes, &s.small)
			add(&bytes, &s.large)
			add(&turns, &s.turns)
		}
		out <- prometheus.MustNewConstMetric(bytesDesc, prometheus.GaugeValue, float64(bytes), name)
		out <- prometheus.MustNewConstMetric(waitingDesc, prometheus.GaugeValue, float64(waiting), name)
	}
	out <- prometheus.MustNewConstMetric(turnsDesc, prometheus.GaugeValue, float64(turns))
}
