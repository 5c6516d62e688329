package differential

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/adaptertest"
	"github.com/weblock/weblock/weblocker"
)

// Patience bounds every wait, so that a broken adapter fails a test and does not hang it.
const Patience = 30 * time.Second

// ErrWork is what [Trial.Work] returns for the outcome [Error].
var ErrWork = errors.New("the work failed")

// A Trial is one run of a [Case].
type Trial struct {
	*testing.T
	Position Position
	Outcome  Outcome
	Lock     adaptertest.Lock // nil in the run with no lock

	wantHeld          bool
	ignoresDisconnect bool
	working           chan struct{} // the handler waits for the client to leave
	left              chan struct{} // the client has left
	finished          chan struct{} // the service is done with a request

	mu    sync.Mutex
	notes notes
}

func newTrial(t *testing.T, c Case, position Position, outcome Outcome, lock adaptertest.Lock, wantHeld bool) *Trial {
	return &Trial{
		T: t, Position: position, Outcome: outcome, Lock: lock,
		wantHeld: wantHeld, ignoresDisconnect: c.IgnoresDisconnect,
		working: make(chan struct{}, 1), left: make(chan struct{}, 1), finished: make(chan struct{}, 1),
		notes: notes{},
	}
}

// Chain returns the middleware to mount, outermost first: stock, and the
// trial's lock, if it has one, on the proper side. wrap is the adapter.
func Chain[M any](t *Trial, wrap func(adaptertest.Lock) M, stock ...M) []M {
	switch {
	case t.Lock == nil:
		return stock
	case t.Position == Outside:
		return slices.Concat(stock, []M{wrap(t.Lock)})
	default:
		return slices.Concat([]M{wrap(t.Lock)}, stock)
	}
}

// Note records values that must be the same with and without the lock. Any
// goroutine may call it. Only notes of the same name are compared in order.
func (t *Trial) Note(name string, values ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notes[name] = append(t.notes[name], fmt.Sprintf("%v", values))
}

func (t *Trial) snapshot() notes {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.notes)
}

// Work is the handler's work, and produces the trial's outcome. It returns nil
// or [ErrWork], panics, or waits for the client to leave and returns
// [context.Canceled]. It fails the test if ctx should hold the lock and does not.
//
// Read the request's body first: until then, an HTTP/1.1 server does not notice
// that a client has left.
func (t *Trial) Work(ctx context.Context) error {
	if _, held := weblocker.FromContext(ctx); held != t.wantHeld {
		t.Errorf("the handler holds a lock: %t, want %t", held, t.wantHeld)
	}
	t.Note("the handler's context", ctx.Err())
	switch t.Outcome {
	case Error:
		return ErrWork
	case Panic:
		panic("a bug in the handler")
	case ClientLeaves:
		t.working <- struct{}{}
		Await(t, t.left, "the client to leave")
		if !t.ignoresDisconnect {
			Await(t, ctx.Done(), "the handler's context to end")
		}
		return context.Canceled
	default:
		return nil
	}
}

// Finished says that the service is done with a request. The outermost
// middleware defers it, so that no note comes after the comparison.
func (t *Trial) Finished() { t.finished <- struct{}{} }

// Call makes one request with send, and returns once the service has called
// [Trial.Finished]. For the outcome [ClientLeaves], the context that send gets
// ends when the handler is in [Trial.Work].
func (t *Trial) Call(send func(context.Context)) {
	ctx, leave := context.WithTimeout(t.Context(), Patience)
	defer leave()
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		send(ctx)
	}()
	select {
	case <-returned:
	case <-t.working:
		leave()
		<-returned
		t.left <- struct{}{}
	}
	Await(t, t.finished, "the service to finish the request")
}

// Await receives from event, or fails the test after [Patience]. Any goroutine may call it.
func Await[T any](t testing.TB, event <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value = <-event:
	case <-time.After(Patience):
		t.Errorf("gave up waiting for %s", what)
	}
	return value
}
