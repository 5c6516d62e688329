// Package worker is a process with one locker, which a test drives by RPC. The same
// source is built against each release and against the tree, so it may import nothing
// of this module but the public packages.
//
// What release 1 lacks goes in a file with the constraint "//go:build !release1",
// and what release 2 lacks too in one with "//go:build !release1 && !release2".
// There, a new method of [Worker] is a new call, and an init function can add to
// lockOptions, lockerOptions and reasons.
package worker

import (
	"context"
	"io"
	"log"
	"net/rpc"
	"os"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/weblocker"
)

// Namespace is the namespace of every lock that a worker takes.
const Namespace = "doc"

// Main serves the methods of a [Worker] on stdin and stdout, until stdin ends.
func Main() {
	if err := rpc.Register(&Worker{holds: make(map[string]hold)}); err != nil {
		log.Fatal(err)
	}
	rpc.ServeConn(struct {
		io.Reader
		io.WriteCloser
	}{exitAtEnd{os.Stdin}, os.Stdout})
}

// exitAtEnd ends the process with its input. ServeConn would wait for calls that are still queued.
type exitAtEnd struct{ io.Reader }

func (r exitAtEnd) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil {
		os.Exit(0)
	}
	return n, nil
}

// A Worker has a locker, and the locks that it has taken.
type Worker struct {
	locker *weblocker.WebLocker // set by Open, before any other call

	mu    sync.Mutex      // guards holds
	holds map[string]hold // by the value of the first lock
}

// A Setup describes a worker's locker.
type Setup struct {
	Addrs          []string // more than one is a quorum
	User, Password string
	Options        []string // from lockerOptions
}

// Open makes the locker.
func (w *Worker) Open(s Setup, _ *Reply) error {
	opts, err := parseOptions(lockerOptions, s.Options)
	if err != nil {
		return err
	}
	var clients []redis.UniversalClient
	for _, addr := range s.Addrs {
		clients = append(clients, redis.NewClient(&redis.Options{Addr: addr, Username: s.User, Password: s.Password}))
	}
	if len(clients) == 1 {
		w.locker, err = weblocker.New(clients[0], opts...)
	} else {
		w.locker, err = weblocker.NewQuorum(clients, opts...)
	}
	return err
}

// Inspect reads the lock of an id from Redis.
func (w *Worker) Inspect(id string, info *weblocker.LockInfo) (err error) {
	*info, err = w.locker.Inspect(context.Background(), Namespace, id)
	return err
}

// Queued counts the callers that wait in this process.
func (w *Worker) Queued(id string, n *int) error {
	for _, queue := range w.locker.Snapshot() {
		if queue.Key.ID == id {
			*n = len(queue.Waiters)
		}
	}
	return nil
}

// ForceRelease evicts the holders of an id, and counts them.
func (w *Worker) ForceRelease(id string, n *int) (err error) {
	*n, err = w.locker.ForceRelease(context.Background(), Namespace, id)
	return err
}
