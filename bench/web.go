package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"

	"github.com/weblock/weblock/bench/internal/grid"
	"github.com/weblock/weblock/internal/testkit/faultlink"
	"github.com/weblock/weblock/internal/testkit/redistest"
)

// The web load is open: requests arrive at random whether or not earlier ones have
// been answered, for keys whose popularity follows Zipf's law. The most popular
// gets a tenth of them.
const (
	webName  = "web"
	webKeys  = 10_000
	webSkew  = 1.01
	webLimit = 250 * time.Millisecond // for the 99th percentile

	webFirstRate, webRateStep, webLastRate = 400, 200, 6000 // requests a second
)

var web = scenario{
	name: webName, title: "A web service: 4 processes, 10,000 keys of skewed popularity, 5 ms of work, 1 ms round trip",
	load: load{Processes: 4, Callers: 16, Work: 5 * time.Millisecond, Arrivals: webFirstRate}, roundTrip: time.Millisecond,
}

// A guard is middleware that locks the path value "id".
type guard func(http.Handler) http.Handler

// guardWith is the middleware that a user of a plain lock would write.
func guardWith(lock lockFunc) guard {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			err := lock(r.Context(), r.PathValue("id"), func(ctx context.Context) error {
				next.ServeHTTP(w, r.WithContext(ctx))
				return nil
			})
			if err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		})
	}
}

// serve hands this process's share of the arrivals to its handler, with no socket
// between. A request's wait is from when it was due until its answer.
func (w *worker) serve() (tally, error) {
	var (
		mu     sync.Mutex // guards total and failed
		total  tally
		failed error
	)
	clocks := sync.Pool{New: func() any { return new(faultlink.Clock) }}
	mux := http.NewServeMux()
	mux.Handle("/{id}", w.guard(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		key, _ := strconv.Atoi(r.PathValue("id"))
		overlap, _ := w.board[key].enter(int32(w.Process))
		if w.Load.Work > 0 {
			clock := clocks.Get().(*faultlink.Clock)
			clock.SleepUntil(context.Background(), time.Now().Add(w.Load.Work))
			clocks.Put(clock)
		}
		w.board[key].leave()
		if overlap {
			mu.Lock()
			defer mu.Unlock()
			total.Overlaps++
		}
	})))

	// A request that is still waiting this long after the end is over the limit, however much longer it would take.
	ctx, cancel := context.WithDeadline(context.Background(), w.end.Add(lease))
	defer cancel()
	defer time.AfterFunc(time.Until(w.end)+4*webLimit, cancel).Stop()
	random := rand.New(rand.NewPCG(uint64(w.Process), uint64(w.Load.Arrivals))) // the same arrivals for every contender
	keys, gap := rand.NewZipf(random, webSkew, 1, webKeys-1), float64(time.Second)*float64(w.Load.Processes)/float64(w.Load.Arrivals)
	var requests sync.WaitGroup
	var key uint64
	for due := w.start.Add(-w.Load.warmUp()); due.Before(w.end); due = due.Add(time.Duration(gap * random.ExpFloat64())) {
		time.Sleep(time.Until(due))
		if key = (key + 1) % webKeys; !w.Load.OwnKeys {
			key = keys.Uint64()
		}
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/"+strconv.FormatUint(key, 10), nil)
		requests.Go(func() {
			answer, from := httptest.NewRecorder(), due
			if w.Load.measuresAddedTime() { // the lateness of the timer above is not the lock's doing
				from = time.Now()
			}
			mux.ServeHTTP(answer, r)
			waited := time.Since(from)
			mu.Lock()
			defer mu.Unlock()
			if answer.Code != http.StatusOK && ctx.Err() == nil {
				failed = fmt.Errorf("%s answered %d: %s", w.Contender, answer.Code, answer.Body)
			}
			if !due.Before(w.start) {
				total.Locks, total.Waits = total.Locks+1, append(total.Waits, waited)
			}
		})
	}
	requests.Wait()
	return total, failed
}

// raceWeb raises each contender's arrival rate until its median p99 passes the limit.
func raceWeb(ctx context.Context, cfg config, server *redistest.Server, progress io.Writer) ([][]string, error) {
	lines := [][]string{{"Lock", fmt.Sprintf("p50 at %d/s", webFirstRate), "p99", "Highest rate with p99 under " + grid.Time(webLimit), "p50 there", "p99"}}
	for _, c := range cfg.contenders {
		line := []string{c.name, "", "", "none", "", ""}
		cfg, s := cfg, web
		cfg.contenders = []contender{c}
		for ; s.Arrivals <= webLastRate; s.Arrivals += webRateStep {
			t, err := raceScenario(ctx, cfg, server, s, progress)
			if err != nil {
				return nil, err
			}
			f := t.rows[0].figures
			if s.Arrivals == webFirstRate {
				line[1], line[2] = grid.Time(f.p50), grid.Time(f.p99)
			}
			if f.p99 >= webLimit {
				break
			}
			line[3], line[4], line[5] = grid.Count(float64(s.Arrivals))+"/s", grid.Time(f.p50), grid.Time(f.p99)
		}
		lines = append(lines, line)
	}
	return lines, nil
}
