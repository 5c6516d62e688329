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
	deadlocks, parks, resumes                      *prometheus.CounterVec
	attemptsTaken, wait, hold                      *prometheus.HistogramVec
	waiters, holders                               *prometheus.GaugeVec
	unsubscribed                                   prometheus.Gauge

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
	m.parks = m.counter("parks_total", "Locks that were parked for the holder of a hold token.")
	m.resumes = m.counter("resumes_total", "Calls that joined a hold by its hold token. They count as acquisitions too.")
	m.attemptsTaken = m.histogram("acquisition_attempts", "Attempts that a successful call took.", []float64{1, 2, 3, 5, 10, 25})
	m.wait = m.histogram("wait_duration_seconds", "Time from joining the queue to holding or giving up.", durationBuckets)
	m.hold = m.histogram("hold_duration_seconds", "Time from holding to release or loss.", durationBuckets)
	m.waiters = m.gauge("waiters", "Callers waiting now.")
	m.holders = m.gauge("holders", "Locks held now.")
	m.unsubscribed = prometheus.NewGauge(prometheus.GaugeOpts{Name: "weblock_push_down", Help: "Lockers that get no messages from Redis, and so only poll."})
	m.all = append(m.all, m.unsubscribed)
	return m
}

func (mt *metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "weblock_" + name, Help: help}, append([]string{"namespace"}, labels...))
	mt.all = append(mt.all, vec)
	return vec
}

func (mt *metrics) histogram(name, help string, buckets []float64) *prometheus.HistogramVec {
	vec := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "weblock_" + name, Help: help, Buckets: buckets}, []string{"namespace"})
	mt.all = append(mt.all, vec)
	return vec
}

func (mt *metrics) gauge(name, help string) *prometheus.GaugeVec {
	vec := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "weblock_" + name, Help: help}, []string{"namespace"})
	mt.all = append(mt.all, vec)
	return vec
}

func (mt *metrics) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range mt.all {
		c.Describe(ch)
	}
}

func (mt *metrics) Collect(ch chan<- prometheus.Metric) {
	for _, c := range mt.all {
		c.Collect(ch)
	}
}

func (mt *metrics) setUnsubscribed(unsubscribed bool) {
	if unsubscribed {
		mt.unsubscribed.Inc()
	} else {
		mt.unsubscribed.Dec()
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
	deadlocks, parks, resumes                      prometheus.Counter
	attemptsTaken, wait, hold                      prometheus.Observer
	waiters, holders                               prometheus.Gauge
}

func (mt *metrics) forNamespace(label string) *series {
	mt.mu.RLock()
	s := mt.byLabel[label]
	mt.mu.RUnlock()
	if s != nil {
		return s
	}
	mt.mu.Lock()
	defer mt.mu.Unlock()
	switch {
	case mt.byLabel[label] != nil:
	case !validNamespace(label):
		label = invalidLabel
	case mt.namespaces >= maxNamespaces:
		label = otherLabel
	default:
		mt.namespaces++
	}
	if mt.byLabel[label] == nil {
		label = strings.Clone(label)
		mt.byLabel[label] = mt.newSeries(label)
	}
	return mt.byLabel[label]
}

func (mt *metrics) newSeries(label string) *series {
	s := &series{
		acquired:      mt.acquisitions.WithLabelValues(label, "acquired"),
		reentered:     mt.acquisitions.WithLabelValues(label, "reentered"),
		won:           mt.attempts.WithLabelValues(label, "acquired"),
		busy:          mt.attempts.WithLabelValues(label, "busy"),
		failed:        mt.attempts.WithLabelValues(label, "error"),
		renewed:       mt.renewals.WithLabelValues(label, "ok"),
		unrenewed:     mt.renewals.WithLabelValues(label, "error"),
		slow:          mt.slow.WithLabelValues(label),
		lost:          mt.lost.WithLabelValues(label),
		releaseErrors: mt.releaseErrors.WithLabelValues(label),
		evictions:     mt.evictions.WithLabelValues(label),
		unlocked:      mt.unlocked.WithLabelValues(label),
		deadlocks:     mt.deadlocks.WithLabelValues(label),
		parks:         mt.parks.WithLabelValues(label),
		resumes:       mt.resumes.WithLabelValues(label),
		attemptsTaken: mt.attemptsTaken.WithLabelValues(label),
		wait:          mt.wait.WithLabelValues(label),
		hold:          mt.hold.WithLabelValues(label),
		waiters:       mt.waiters.WithLabelValues(label),
		holders:       mt.holders.WithLabelValues(label),
	}
	for i, r := range refusals {
		s.refused[i] = mt.acquisitions.WithLabelValues(label, r.label)
	}
	return s
}

func (sr *series) record(e *Event, queued bool) {
	switch e.Kind {
	case EventQueued:
		sr.waiters.Inc()
	case EventAttempt:
		sr.recordAttempt(e.Err)
	case EventAcquired:
		sr.endWait(e)
		sr.acquired.Inc()
		sr.holders.Inc()
		sr.attemptsTaken.Observe(float64(max(e.Attempts, 1))) // a release made the attempt for one who made none
	case EventGaveUp:
		if queued {
			sr.endWait(e)
		}
		sr.recordRefusal(e.Err)
	case EventReentered:
		sr.reentered.Inc()
	case EventExtended:
		if e.Err == nil {
			sr.renewed.Inc()
		} else {
			sr.unrenewed.Inc()
		}
	case EventSlow:
		sr.slow.Inc()
	case EventLost:
		sr.endHold(e)
		sr.lost.Inc()
	case EventReleased:
		sr.endHold(e)
		if e.Err != nil {
			sr.releaseErrors.Inc()
		}
	}
}

func (sr *series) recordAttempt(err error) {
	switch {
	case err == nil:
		sr.won.Inc()
	case errors.Is(err, ErrLocked):
		sr.busy.Inc()
	case errors.Is(err, ErrUnavailable): // not one that its caller cut short
		sr.failed.Inc()
	}
}

func (sr *series) recordRefusal(err error) {
	for i, r := range refusals {
		if errors.Is(err, r.reason) {
			sr.refused[i].Inc()
			return
		}
	}
}

func (sr *series) endWait(e *Event) {
	sr.waiters.Dec()
	sr.wait.Observe(e.Waited.Seconds())
}

func (sr *series) endHold(e *Event) {
	sr.holders.Dec()
	sr.hold.Observe(e.Held.Seconds())
}
