package batch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/wire"
)

const (
	timeout  = time.Second
	loopback = 50 * time.Microsecond
)

// A fakeServer is a go-redis hook that answers every pipeline itself, on synctest's clock.
type fakeServer struct {
	mu sync.Mutex // guards the rest
	// answer says how long the nth pipeline takes, counted from 0, and how it fails.
	answer    func(n int, cmds []redis.Cmder) (time.Duration, error)
	pipelines []string // the keys of each, in the order sent
}

func (*fakeServer) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*fakeServer) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (s *fakeServer) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(_ context.Context, cmds []redis.Cmder) error {
		var keys strings.Builder
		for _, cmd := range cmds {
			fmt.Fprint(&keys, cmd.Args()[1])
		}
		s.mu.Lock()
		took, err := s.answer(len(s.pipelines), cmds)
		s.pipelines = append(s.pipelines, keys.String())
		s.mu.Unlock()
		time.Sleep(took)
		return err
	}
}

// A rig is a transport on a fakeServer.
type rig struct {
	*batch.Transport
	t      *testing.T
	server *fakeServer
}

func newRig(t *testing.T, options redis.Options) *rig {
	options.Addr = "127.0.0.1:0" // a name would be looked up
	options.Dialer = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("the hook answers") }
	client := redis.NewClient(&options)
	r := &rig{Transport: batch.New(client, batch.Config{Timeout: timeout}), t: t, server: new(fakeServer)}
	r.setRoundTrip(loopback)
	client.AddHook(r.server)
	t.Cleanup(func() {
		r.Close(context.Background())
		_ = client.Close()
		time.Sleep(2 * timeout) // for a diagnosis of the pool to end
	})
	return r
}

func simulated(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) { test(newRig(t, redis.Options{PoolSize: 100})) })
}

func (r *rig) setAnswer(answer func(n int, cmds []redis.Cmder) (time.Duration, error)) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.server.answer = answer
}

func (r *rig) setRoundTrip(d time.Duration) {
	r.setAnswer(func(int, []redis.Cmder) (time.Duration, error) { return d, nil })
}

// hangFirst has the first n pipelines outlast the timeout.
func (r *rig) hangFirst(n int) {
	r.setAnswer(func(i int, _ []redis.Cmder) (time.Duration, error) {
		if i < n {
			return 2 * timeout, nil
		}
		return loopback, nil
	})
}

// submit returns once the call has been sent or queued. The channel gets its outcome.
func (r *rig) submit(key string, priority wire.Priority) <-chan wire.Outcome {
	outcome := make(chan wire.Outcome, 1)
	c := batch.NewCall(key, batch.Route{Priority: priority}, "get", key)
	c.Owner = batch.Then(func(c *batch.Call) { outcome <- c.Outcome() })
	r.Submit(c)
	synctest.Wait()
	return outcome
}

// submitEach submits one call for each letter of keys, and returns the outcome of the last.
func (r *rig) submitEach(keys string, priority wire.Priority) (last <-chan wire.Outcome) {
	for _, key := range keys {
		last = r.submit(string(key), priority)
	}
	return last
}

func (r *rig) sent() []string {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	return slices.Clone(r.server.pipelines)
}

func (r *rig) wantSent(want ...string) {
	r.t.Helper()
	if got := r.sent(); !slices.Equal(got, want) {
		r.t.Errorf("the pipelines were %q, want %q", got, want)
	}
}

func TestCallsBehindTwoBatchesShareAPipeline(t *testing.T) {
	simulated(t, func(r *rig) {
		last := r.submitEach("abcde", wire.Normal)
		r.wantSent("a", "b")
		<-last
		r.wantSent("a", "b", "cde")
	})
}

func TestBatchSizeIsBounded(t *testing.T) {
	simulated(t, func(r *rig) {
		<-r.submitEach("ab"+strings.Repeat("c", 300), wire.Normal)
		sent := r.sent()
		slices.Sort(sent)
		if want := []string{"a", "b", strings.Repeat("c", 44), strings.Repeat("c", 256)}; !slices.Equal(sent, want) {
			r.t.Errorf("the pipelines were %q", sent)
		}
	})
}

func TestPollsDoNotDelayARelease(t *testing.T) {
	simulated(t, func(r *rig) {
		r.submitEach("abc", wire.Routine)
		r.submit("r", wire.Urgent)
		r.wantSent("a", "b", "r")
	})
}

func TestStalledLaneStartsAnotherWorker(t *testing.T) {
	simulated(t, func(r *rig) {
		r.hangFirst(2)
		began := time.Now()
		<-r.submitEach("abc", wire.Normal)
		if took, want := time.Since(began), 10*time.Millisecond+loopback; took != want {
			r.t.Errorf("the call behind two hung ones took %v, want %v", took, want)
		}
	})
}

func TestCallThatExpiresInItsLaneIsNeverSent(t *testing.T) {
	simulated(t, func(r *rig) {
		r.setRoundTrip(time.Hour)
		for range 64 { // until no more workers may start
			r.submit("a", wire.Normal)
			time.Sleep(timeout)
		}
		o := <-r.submit("z", wire.Normal)
		if o.Delivery != wire.NotSent || !errors.Is(o.Err, wire.ErrNoAnswer) || slices.Contains(r.sent(), "z") {
			r.t.Errorf("got %+v after the pipelines %q", o, r.sent())
		}
	})
}

func TestDoKeepsItsDeadlineWhenTheServerHangs(t *testing.T) {
	simulated(t, func(r *rig) {
		r.hangFirst(1)
		began := time.Now()
		err := r.Do(context.Background(), batch.NewCall("a", batch.Route{}, "get", "a"))
		if took := time.Since(began); !errors.Is(err, wire.ErrNoAnswer) || took != timeout {
			r.t.Errorf("got %v after %v", err, took)
		}
	})
}

func TestOutcomeSaysHowFarACallGot(t *testing.T) {
	refused := &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	for name, test := range map[string]struct {
		faults []error // of each send
		want   wire.Outcome
	}{
		"a refused dial":        {[]error{refused}, wire.Outcome{Delivery: wire.NotSent, Fault: wire.Transient}},
		"a closed client":       {[]error{redis.ErrClosed}, wire.Outcome{Delivery: wire.NotSent, Fault: wire.Permanent}},
		"a timeout":             {[]error{context.DeadlineExceeded}, wire.Outcome{Delivery: wire.Unknown, Fault: wire.Transient}},
		"one broken connection": {[]error{io.EOF, nil}, wire.Outcome{Resent: true}},
		"a broken connection, and then a refused dial": {
			[]error{io.EOF, refused}, wire.Outcome{Delivery: wire.Unknown, Fault: wire.Transient, Resent: true},
		},
		"only broken connections": {
			[]error{io.EOF, io.EOF, io.EOF, io.EOF}, wire.Outcome{Delivery: wire.Unknown, Fault: wire.Transient, Resent: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(r *rig) {
				r.setAnswer(func(n int, _ []redis.Cmder) (time.Duration, error) {
					return loopback, test.faults[min(n, len(test.faults)-1)]
				})
				o := <-r.submit("a", wire.Normal)
				if o.Delivery != test.want.Delivery || o.Fault != test.want.Fault || o.Resent != test.want.Resent || len(r.sent()) != len(test.faults) {
					r.t.Errorf("got %+v after %d sends, want %+v after %d", o, len(r.sent()), test.want, len(test.faults))
				}
				if errors.Is(o.Err, context.DeadlineExceeded) {
					r.t.Errorf("%v could pass for the end of a caller's context", o.Err)
				}
			})
		})
	}
}

func TestCloseWaitsForCallsInFlightAndLaterCallsWork(t *testing.T) {
	simulated(t, func(r *rig) {
		before := r.submit("a", wire.Normal)
		if r.Close(context.Background()); len(before) == 0 {
			r.t.Error("Close returned before the call had ended")
		}
		redistest.Must(r.t, (<-r.submit("b", wire.Normal)).Err)
	})
}

func TestScriptIsSentAgainAfterAFlush(t *testing.T) {
	server := redistest.Start(t)
	transport := batch.New(server.Client(), batch.Config{Timeout: time.Minute})
	defer transport.Close(t.Context())
	increment := batch.NewScript(`return redis.call('INCR', KEYS[1])`)
	for want := int64(1); want <= 2; want++ {
		redistest.Must(t, server.Do("script", "flush").Err())
		c := batch.NewScriptCall(increment, "n", batch.Route{}, 1, "n")
		redistest.Must(t, transport.Do(t.Context(), c))
		if c.Val() != want || c.Resent {
			t.Errorf("got %v with Resent %v, want %d from one run", c.Val(), c.Resent, want)
		}
	}
}
