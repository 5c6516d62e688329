package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/weblocker"
)

// workerEnv holds a workerConfig, and makes this program a worker.
const workerEnv = "WEBLOCK_FAULTSUITE_WORKER"

// Times are short, so that faults of a second or two outlast them.
const (
	usualLease     = time.Second
	longestLease   = 6 * time.Second
	usualWait      = 2 * time.Second
	ticketTTL      = 600 * time.Millisecond
	commandTimeout = 500 * time.Millisecond
	closeTimeout   = 15 * time.Second
	callers        = 5 // in each worker
)

type workerConfig struct {
	Index      int
	Seed, Life uint64
	Shape      shape
	Acks       int
	Turns      bool
	Nodes      []string
	Sentinels  []string
	Sabotage   sabotage
}

// An order is one line to a worker.
type order struct {
	Do    action
	Key   key    // of a vigil
	Links uint64 // a bit for each address that a fault applies to
	Seed  uint64
}

type action int

const (
	keepVigil action = iota
	endVigil
	fixLinks
	cutLinks
	hangLinks
	delayLinks
	loseTraffic
	repeatTraffic
)

// A worker takes locks until its input closes, and writes what happens to its output.
type worker struct {
	workerConfig
	locker *weblocker.WebLocker
	links  *links

	mu  sync.Mutex // guards out
	out *json.Encoder
}

func workerMain(config string) int {
	w := &worker{out: json.NewEncoder(os.Stdout)}
	err := json.Unmarshal([]byte(config), &w.workerConfig)
	if err == nil {
		err = w.connect()
	}
	if err == nil {
		err = w.serve()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return unfinished
	}
	return passed
}

func (w *worker) connect() (err error) {
	w.links = newLinks(append(w.Nodes, w.Sentinels...))
	opts := []weblocker.Option{
		weblocker.WithTTL(usualLease), weblocker.WithMaxWait(usualWait), weblocker.WithTicketTTL(ticketTTL),
		weblocker.WithCommandTimeout(commandTimeout), weblocker.WithLogger(slog.New(slog.DiscardHandler)),
	}
	if w.Acks > 0 {
		opts = append(opts, weblocker.WithReplicaAcks(w.Acks, commandTimeout/2))
	}
	if w.Turns {
		opts = append(opts, weblocker.WithForeignTurns(turnEvery, turnGap))
	}
	clients := w.clients()
	for _, client := range clients {
		w.Sabotage.install(client)
	}
	if w.Shape == quorum {
		w.locker, err = weblocker.NewQuorum(clients, opts...)
	} else {
		w.locker, err = weblocker.New(clients[0], opts...)
	}
	return err
}

// clients keep go-redis's own timeouts and retries, as most users do.
func (w *worker) clients() (clients []redis.UniversalClient) {
	switch dial := w.links.dial; w.Shape {
	case sentinel:
		opts := &redis.FailoverOptions{MasterName: redistest.MasterName, SentinelAddrs: w.Sentinels, Dialer: dial}
		return append(clients, redis.NewFailoverClient(opts))
	case cluster:
		opts := &redis.ClusterOptions{Addrs: w.Nodes, Dialer: dial, RouteRandomly: w.Index%2 == 1}
		return append(clients, redis.NewClusterClient(opts))
	default:
		for _, addr := range w.Nodes {
			clients = append(clients, redis.NewClient(&redis.Options{Addr: addr, Dialer: dial, Protocol: 3 - w.Index%2}))
		}
		return clients
	}
}

func (w *worker) serve() error {
	ctx, stop := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for i := range uint64(callers) {
		wg.Go(func() { w.work(ctx, rand.New(rand.NewPCG(w.Seed, w.Life*callers+i))) })
	}
	if w.Turns {
		wg.Go(func() { w.poll(ctx, w.clients()[0], rand.New(rand.NewPCG(w.Life, w.Seed))) })
	}
	w.obey(ctx, &wg)
	stop()
	closing, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := w.locker.Close(closing)
	if err == nil {
		wg.Wait()
	}
	return err
}

func (w *worker) obey(ctx context.Context, wg *sync.WaitGroup) {
	dismiss := func() {}
	for in := json.NewDecoder(os.Stdin); ; {
		var o order
		if in.Decode(&o) != nil {
			return
		}
		switch {
		case o.Do == keepVigil:
			dismiss = w.beginVigil(ctx, wg, o.Key)
		case o.Do == endVigil:
			dismiss()
		case o.Do != fixLinks:
			w.links.spoil(o)
		case w.Sabotage != progressCheck:
			w.links.fix()
		}
	}
}

// emit makes one write, which a pipe delivers whole even if the worker is killed.
func (w *worker) emit(r record) {
	w.mu.Lock()
	err := w.out.Encode(r)
	w.mu.Unlock()
	if err != nil {
		os.Exit(unfinished) // the suite has gone
	}
}
