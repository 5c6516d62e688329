package main

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// workerEnv, when set, makes this program a worker. A worker reads a job, says
// that it is ready, reads the time to begin, and writes a tally, all in gob.
const workerEnv = "WEBLOCK_BENCH_WORKER"

const (
	// arrivals is the first part of the warm-up, over which callers arrive one by one.
	arrivals = 100 * time.Millisecond
	// grace passes between the end of a race and the cancelling of its waits, so
	// that a lock tied to its context is not released under the last holder.
	grace = 50 * time.Millisecond
)

// job is one worker's part in a race.
type job struct {
	Load       load
	Process    int
	Contender  string
	Addr       string
	Board      string
	Duration   time.Duration
	CPUProfile string
}

// worker is the state that a process's callers share.
type worker struct {
	job
	lock       lockFunc
	guard      guard
	board      board
	start, end time.Time // the measured window
}

func work(in io.Reader, out io.Writer) error {
	dec, enc := gob.NewDecoder(in), gob.NewEncoder(out)
	var w worker
	if err := dec.Decode(&w.job); err != nil {
		return err
	}
	if err := w.prepare(); err != nil {
		return err
	}
	var begin time.Time
	if err := errors.Join(enc.Encode(true), dec.Decode(&begin)); err != nil {
		return err
	}
	// From here on, only the monotonic clock.
	w.start = time.Now().Add(time.Until(begin) + w.Load.warmUp())
	w.end = w.start.Add(w.Duration)
	total, err := w.race()
	if err != nil {
		return err
	}
	return enc.Encode(total)
}

// prepare opens the contender, and has all callers take a private lock once, so
// that connections are open and scripts loaded.
func (w *worker) prepare() (err error) {
	if w.board, err = openBoard(w.Board); err != nil {
		return err
	}
	// With a connection for each caller, no release waits for the pool.
	client := redis.NewClient(&redis.Options{Addr: w.Addr, PoolSize: max(w.Load.Callers, 10*runtime.GOMAXPROCS(0))})
	i := slices.IndexFunc(contenders, func(c contender) bool { return c.name == w.Contender })
	if w.lock, err = contenders[i].open(client); err != nil {
		return err
	}
	if w.guard = guardWith(w.lock); contenders[i].kind == ours && w.Load.Arrivals > 0 {
		if w.guard, err = openMiddleware(client, contenders[i].options); err != nil {
			return err
		}
	}
	return w.eachCaller(func(number int) error {
		return w.lock(context.Background(), "warm"+strconv.Itoa(number), func(context.Context) error { return nil })
	})
}

// eachCaller runs do for all callers of this process at once. Their numbers
// alternate between the processes.
func (w *worker) eachCaller(do func(number int) error) error {
	errs := make([]error, w.Load.Callers)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() { errs[i] = do(i*w.Load.Processes + w.Process) })
	}
	wg.Wait()
	for _, err := range errs {
		if err != nil {
			return fmt.Errorf("%s: %w", w.Contender, err)
		}
	}
	return nil
}

func (w *worker) race() (tally, error) {
	stopProfile, err := startProfile(w.CPUProfile)
	if err != nil {
		return tally{}, err
	}
	defer stopProfile()
	if w.Load.Arrivals > 0 {
		return w.serve()
	}
	var (
		mu    sync.Mutex // guards total
		total tally
	)
	err = w.eachCaller(func(number int) error {
		own, err := newCaller(w, number).run()
		mu.Lock()
		defer mu.Unlock()
		total.add(own)
		return err
	})
	return total, err
}

func startProfile(path string) (stop func(), err error) {
	if path == "" {
		return func() {}, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return func() {
		pprof.StopCPUProfile()
		file.Close()
	}, pprof.StartCPUProfile(file)
}
