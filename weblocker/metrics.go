package weblocker

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weblock/weblock/internal/backport"
)

// Only namespaces become labels, and only this many. Neither stand-in is a
// valid namespace, so neither can collide with one.
const (
	maxNamespaces = 1000
	otherLabel    = "(other)"
	invalidLabel  = "(invalid)"
)

var durationBuckets = []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}

// refusals maps the reason for giving up to its outcome label. The last is for all others.
var refusals = [...]struct {
	reason error
	label  string
}{
	{ErrTimeout, "timeout"},
	{ErrLocked, "locked"},
	{ErrQueueFull, "queue_full"},
	{ErrUnavailable, "unavailable"},
	{ErrClosed, "closed"},
	{ErrReentrant, "reentrant"},
	{ErrDeadlock, "deadlock"},
	{ErrHoldEnded, "hold_ended"},
	{context.Canceled, "canceled"},
	{context.DeadlineExceeded, "deadline"},
	{ErrNotAcquired, "invalid"},
}

// metrics is one collector, so that a second locker on a registry finds it whole.
type metrics struct {
	all []prometheus.Collector

	acquisitions, attempts, renewals               *prometheus.CounterVec
	slow, lost, releaseErrors, evictions, unlocked *prometheus.CounterVec
	deadlocks                                      *prometheus.CounterVec
	tries, wait, hold                              *prometheus.HistogramVec
	waiters, holders                               *prometheus.GaugeVec
	deaf                                           prometheus.Gauge

	mu         sync.RWMutex // guards byLabel and namespaces
	byLabel    map[string]*series
	namespaces int
}

func registerMetrics(registerer prometheus.Registerer) (*metrics, error) {
	m := newMetrics()
	err := registerer.Register(m)
	if taken, ok := backport.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if existing, ok := taken.ExistingCollector.(*metrics); ok {
			return existing, nil
		}
	}
	if err != nil {
		return nil, invalidOption("the metrics cannot be registered: %v", err)
	}
	return m, nil
}

func newMetrics() *metrics {
	m := &metrics{byLabel: make(map[string]*series)}
	m.acquisitions = m.counter("acquisitions_total", "Calls for a lock, by how they ended.", "outcome")
	m.attempts = m.counter("attempts_total", "Requests to Redis for a lock, by result.", "result")
	m.renewals = m.counter("renewals_total", "Requests to raise a lease, by result.", "result")
	m.slow = m.counter("slow_holds_total", "Holds that passed their slow threshold.")
	m.lost = m.counter("lost_locks_total", "Leases that ended before their holder let go.")
	m.releaseErrors = m.counter("release_errors_total", "Releases that Redis could not be told of at once.")
	m.evictions = m.counter("evictions_total", "Holders that this process removed by takeover or forced release.")
	m.unlocked = m.counter("unlocked_runs_total", "Work that ran without its lock, by the choice to fail open.")
	m.deadlocks = m.counter("deadlocks_total", "Cycles of holders that wait for each other. One process counts each.")
	m.tries = m.histogram("acquisition_attempts", "Attempts that a successful call took.", []float64{1, 2, 3, 5, 10, 25})
	m.wait = m.histogram("wait_duration_seconds", "Time from joining the queue to holding or giving up.", durationBuckets)
	m.hold = m.histogram("hold_duration_seconds", "Time from holding to release or loss.", durationBuckets)
	m.waiters = m.gauge("waiters", "Callers waiting now.")
	m.holders = m.gauge("holders", "Locks held now.")
	m.deaf = prometheus.NewGauge(prometheus.GaugeOpts{Name: "weblock_push_down", Help: "Lockers that get no messages from Redis, and so only poll."})
	m.all = append(m.all, m.deaf)
	return m
}

func (m *metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "weblock_" + name, Help: help}, append([]string{"namespace"}, labels...))
	m.all = append(m.all, vec)
	return vec
}

func (m *metrics) histogram(name, help string, buckets []float64) *prometheus.HistogramVec {
	vec := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "weblock_" + name, Help: help, Buckets: buckets}, []string{"namespace"})
	m.all = append(m.all, vec)
	return vec
}

func (m *metrics) gauge(name, help string) *prometheus.GaugeVec {
	vec := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "weblock_" + name, Help: help}, []string{"namespace"})
	m.all = append(m.all, vec)
	return vec
}

func (m *metrics) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range m.all {
		c.Describe(ch)
	}
}

func (m *metrics) Collect(ch chan<- prometheus.Metric) {
	for _, c := range m.all {
		c.Collect(ch)
	}
}

func (m *metrics) setDeaf(deaf bool) {
	if deaf {
		m.deaf.Inc()
	} else {
		m.deaf.Dec()
	}
}

// A series is the metrics of one namespace. All start at 0, so that rate() sees
// the first of each.
type series struct {
	acquired, reentered                            prometheus.Counter
	refused                                        [len(refusals)]prometheus.Counter
	won, busy, failed                              prometheus.Counter
	renewed, unrenewed                             prometheus.Counter
	slow, lost, releaseErrors, evictions, unlocked prometheus.Counter
	deadlocks                                      prometheus.Counter
	tries, wait, hold                              prometheus.Observer
	waiters, holders                               prometheus.Gauge
}

func (m *metrics) forNamespace(label string) *series {
	m.mu.RLock()
	s := m.byLabel[label]
	m.mu.RUnlock()
	if s != nil {
		return s
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.byLabel[label] != nil:
	case !validNamespace(label):
		label = invalidLabel
	case m.namespaces >= maxNamespaces:
		label = otherLabel
	default:
		m.namespaces++
	}
	if m.byLabel[label] == nil {
		label = strings.Clone(label)
		m.byLabel[label] = m.newSeries(label)
	}
	return m.byLabel[label]
}

func (m *metrics) newSeries(label string) *series {
	s := &series{
		acquired:      m.acquisitions.WithLabelValues(label, "acquired"),
		reentered:     m.acquisitions.WithLabelValues(label, "reentered"),
		won:           m.attempts.WithLabelValues(label, "acquired"),
		busy:          m.attempts.WithLabelValues(label, "busy"),
		failed:        m.attempts.WithLabelValues(label, "error"),
		renewed:       m.renewals.WithLabelValues(label, "ok"),
		unrenewed:     m.renewals.WithLabelValues(label, "error"),
		slow:          m.slow.WithLabelValues(label),
		lost:          m.lost.WithLabelValues(label),
		releaseErrors: m.releaseErrors.WithLabelValues(label),
		evictions:     m.evictions.WithLabelValues(label),
		unlocked:      m.unlocked.WithLabelValues(label),
		deadlocks:     m.deadlocks.WithLabelValues(label),
		tries:         m.tries.WithLabelValues(label),
		wait:          m.wait.WithLabelValues(label),
		hold:          m.hold.WithLabelValues(label),
		waiters:       m.waiters.WithLabelValues(label),
		holders:       m.holders.WithLabelValues(label),
	}
	for i, r := range refusals {
		s.refused[i] = m.acquisitions.WithLabelValues(label, r.label)
	}
	return s
}

func (s *series) record(e *Event, queued bool) {
	switch e.Kind {
	case EventQueued:
		s.waiters.Inc()
	case EventAttempt:
		s.recordAttempt(e.Err)
	case EventAcquired:
		s.endWait(e)
		s.acquired.Inc()
		s.holders.Inc()
		s.tries.Observe(float64(max(e.Attempts, 1))) // a release made the attempt for one who made none
	case EventGaveUp:
		if queued {
			s.endWait(e)
		}
		s.recordRefusal(e.Err)
	case EventReentered:
		s.reentered.Inc()
	case EventExtended:
		if e.Err == nil {
			s.renewed.Inc()
		} else {
			s.unrenewed.Inc()
		}
	case EventSlow:
		s.slow.Inc()
	case EventLost:
		s.endHold(e)
		s.lost.Inc()
	case EventReleased:
		s.endHold(e)
		if e.Err != nil {
			s.releaseErrors.Inc()
		}
	}
}

func (s *series) recordAttempt(err error) {
	switch {
	case err == nil:
		s.won.Inc()
	case errors.Is(err, ErrLocked):
		s.busy.Inc()
	case errors.Is(err, ErrUnavailable): // not one that its caller cut short
		s.failed.Inc()
	}
}

func (s *series) recordRefusal(err error) {
	for i, r := range refusals {
		if errors.Is(err, r.reason) {
			s.refused[i].Inc()
			return
		}
	}
}

func (s *series) endWait(e *Event) {
	s.waiters.Dec()
	s.wait.Observe(e.Waited.Seconds())
}

func (s *series) endHold(e *Event) {
	s.holders.Dec()
	s.hold.Observe(e.Held.Seconds())
}
