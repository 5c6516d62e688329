// Package differential checks that an adapter adds a lock and changes nothing
// else. It runs the same requests against a service with and without the lock,
// and compares everything that the client and the service's middleware saw.
//
// It knows no framework. A test supplies a function that starts its service,
// mounts the middleware from [Chain], calls [Trial.Work] in the handler, and
// records what it sees with [Trial.Note].
package differential

import (
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/weblock/weblock/internal/testkit/adaptertest"
	"github.com/weblock/weblock/middleware"
)

// An Outcome is how the handler of a trial ends.
type Outcome string

// The outcomes that [Trial.Work] can produce.
const (
	Success      Outcome = "success"
	Error        Outcome = "error"
	Panic        Outcome = "panic"
	ClientLeaves Outcome = "client leaves"
)

// A Position is where the middleware under test is mounted, relative to the lock.
type Position string

// The two positions. Outside runs before the lock is taken.
const (
	Outside Position = "outside"
	Inside  Position = "inside"
)

// A Case is a service to compare with and without the lock.
type Case struct {
	// Run starts a fresh service, sends it requests, and notes what happens.
	Run func(*Trial)

	Key       middleware.KeyFunc // by default the path value "id"
	Positions []Position         // by default both
	Outcomes  []Outcome          // by default all

	// IgnoresDisconnect is for a framework that does not end a running
	// handler's context when the client leaves.
	IgnoresDisconnect bool
}

// Compare runs c for each position and outcome, three times: with no lock, with
// a lock that the request gets, and with one that exempts it. It fails the test
// unless all three runs make the same notes.
func Compare(t *testing.T, c Case) {
	if c.Key == nil {
		c.Key = middleware.PathValue("id")
	}
	if c.Positions == nil {
		c.Positions = []Position{Outside, Inside}
	}
	if c.Outcomes == nil {
		c.Outcomes = []Outcome{Success, Error, Panic, ClientLeaves}
	}
	locker := adaptertest.NewLocker(t).WebLocker
	locked := middleware.Lock(locker, adaptertest.Namespace, c.Key)
	exempt := middleware.Lock(locker, adaptertest.Namespace, c.Key, middleware.WithMethods(http.MethodTrace))

	for _, position := range c.Positions {
		for _, outcome := range c.Outcomes {
			t.Run(string(position)+"/"+string(outcome), func(t *testing.T) {
				run := func(lock adaptertest.Lock, wantHeld bool) notes {
					trial := newTrial(t, c, position, outcome, lock, wantHeld)
					c.Run(trial)
					return trial.snapshot()
				}
				want := run(nil, false)
				if len(want) == 0 {
					t.Fatal("the trial made no notes, so there is nothing to compare")
				}
				reportDifferences(t, "with the lock", run(locked, true), want)
				reportDifferences(t, "when exempt", run(exempt, false), want)
			})
		}
	}
}

// notes holds the values that a trial recorded under each name, in order.
type notes map[string][]string

func reportDifferences(t *testing.T, variant string, got, want notes) {
	t.Helper()
	both := maps.Clone(want)
	maps.Copy(both, got)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if !slices.Equal(got[name], want[name]) {
			t.Errorf("%s: %.300q %s, but %.300q with no lock", name, got[name], variant, want[name])
		}
	}
}
