package weblocker_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	wl "github.com/weblock/weblock/weblocker"
)

const outageLimit = 500 * time.Millisecond

func TestOutageLimitEndsWaitsAndThenRefusesAtOnce(t *testing.T) {
	for name, fail := range map[string]func(*process) (fix func()){
		"down":   func(p *process) func() { p.link.Cut(); return p.link.Heal },
		"silent": func(p *process) func() { p.link.Hang(); return p.link.Resume },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(w *world) {
				p := w.process(wl.WithOutageLimit(outageLimit), wl.WithMaxWait(time.Hour))
				fix, start := fail(p), time.Now()
				w.refused(p.try(), wl.ErrUnavailable)
				w.took(start, outageLimit, outageLimit)
				e := w.refused(p.RunWithLock(w.Context(), ns, "2", nothing), wl.ErrUnavailable)
				w.true(e.Attempts == 0 && (e.Waited == 0 || !w.exact), "%v", &e)
				patient := p.start(wl.WithOutageLimit(0))
				patient.waits()

				fix()
				start = time.Now()
				w.eventually("service", func() bool { return p.RunWithLock(w.Context(), ns, "2", nothing) == nil })
				w.took(start, 0, 101*time.Millisecond)
				patient.passes()
			})
		})
	}
}

// Once as many dials have failed as its pool has connections, go-redis dials only once a second.
func TestServiceReturnsSoonAfterALongOutage(t *testing.T) {
	simulated(t, func(w *world) {
		for phase := time.Duration(0); phase < time.Second; phase += 125 * time.Millisecond {
			p := w.processWith(func(o *redis.Options) { o.PoolSize, o.PipelinePoolSize = 20, 20 }, wl.WithOutageLimit(outageLimit))
			p.link.Cut()
			for end := time.Now().Add(30*time.Second + phase); time.Now().Before(end); time.Sleep(125 * time.Millisecond) {
				w.refused(p.try(), wl.ErrUnavailable)
			}
			p.link.Heal()
			start := time.Now()
			w.eventually("service", func() bool { return p.try() == nil })
			w.Logf("back after %v", time.Since(start))
			w.took(start, 0, 1101*time.Millisecond)
			time.Sleep(2 * time.Second) // for go-redis to stop dialling
			w.ok(p.Close(w.Context()))
		}
	})
}

func TestBusyKeyIsNoOutage(t *testing.T) {
	simulated(t, func(w *world) {
		p := w.process(wl.WithOutageLimit(outageLimit))
		holder, waiter := w.process().hold(), p.queue()
		time.Sleep(10 * outageLimit)
		holder.passes()
		waiter.enters()

		behind := p.start()
		p.link.Cut()
		w.refused(p.RunWithLock(w.Context(), ns, "2", nothing), wl.ErrUnavailable)
		behind.waits() // or it would fail open beside a holder that it knows of
		p.link.Heal()
		time.Sleep(outageLimit)
		waiter.passes()
		behind.passes()
	})
}

func TestOutageOfOnePrimarySparesTheOthers(t *testing.T) {
	w := bare(t)
	cluster := redistest.StartCluster(t, 0, "--cluster-require-full-coverage", "no")
	p := w.open(cluster.Nodes[0].Addr, wl.WithOutageLimit(time.Second), wl.WithMaxWait(time.Hour))
	p.locksManyKeys()
	primaryOf := func(id string) *redistest.Server {
		primary, err := cluster.Primary("lock:web:doc:" + id)
		w.ok(err)
		return primary
	}
	failing, elsewhere := primaryOf(id), "0"
	for i := 0; primaryOf(elsewhere) == failing; i++ {
		elsewhere = strconv.Itoa(i)
	}
	failing.Kill()
	w.refused(p.try(), wl.ErrUnavailable)
	for range 3 {
		w.ok(p.RunWithLock(w.Context(), ns, elsewhere, nothing))
		w.true(w.refused(p.try(), wl.ErrUnavailable).Attempts == 0, "another primary's answer ended the outage")
	}
	w.ok(failing.Restart())
	w.eventually("service", func() bool { return p.try() == nil })
}
