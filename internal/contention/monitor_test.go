package contention

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weblock/weblock/internal/contention/deadlock"
	"github.com/weblock/weblock/internal/contention/hotkeys"
	"github.com/weblock/weblock/internal/contention/reports"
	"github.com/weblock/weblock/internal/wire"
)

// A fake is a locker and its store, whose keys the test sets.
type fake struct {
	*Monitor
	signer *wire.Signer

	mu            sync.Mutex // guards the rest
	keys          map[string]KeySnapshot
	values        map[string]string // of each key's holder
	stored        map[string]wire.Report
	afterSnapshot func()
}

func newFake(t *testing.T) *fake {
	f := &fake{
		signer: wire.NewSigner("host", 1, wire.MarkID("0123456789abcdef01234567")),
		keys:   make(map[string]KeySnapshot), values: make(map[string]string), stored: make(map[string]wire.Report),
	}
	start := time.Now()
	f.Monitor = New(Config{Locker: f, LockerID: f.signer.ID(), Store: f, Now: func() wire.Time { return wire.Time(time.Since(start)) }})
	t.Cleanup(f.Stop)
	return f
}

func (f *fake) Snapshot(names []string) (keys []KeySnapshot) {
	f.mu.Lock()
	for _, name := range names {
		k := f.keys[name]
		k.Name = name
		keys = append(keys, k)
	}
	after := f.afterSnapshot
	f.afterSnapshot = nil
	f.mu.Unlock()
	if after != nil {
		after()
	}
	return keys
}

func (f *fake) MarkDeadlocked(calls []WaitingCall, cycle deadlock.Cycle) {
	for _, c := range calls {
		c.(*fakeCall).links = len(cycle)
	}
}

func (*fake) WarnOfHotKey(hotkeys.Warning) {}

func (f *fake) Inspect(_ context.Context, key string, _ wire.Source) (wire.State, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return wire.State{Holders: []wire.Entry{{Value: f.values[key]}}, Reports: []wire.Report{f.stored[key]}, HasReports: true}, nil
}

func (f *fake) WriteReport(key, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stored[key] = wire.Report{LockerID: f.signer.ID(), Text: text, Written: time.Now().UnixMilli()}
}

func (f *fake) setWaiters(name string, n int) {
	f.mu.Lock()
	f.keys[name] = KeySnapshot{Waiters: n}
	f.mu.Unlock()
	if n > 0 {
		f.Contended(name, f.cfg.Now())
	}
}

func (f *fake) reportOfXAfter(d time.Duration) string {
	time.Sleep(d)
	synctest.Wait()
	return f.stored["x"].Text
}

type fakeCall struct{ links, reports int }

func (*fakeCall) Location() string      { return "app.go:1" }
func (c *fakeCall) ReportDeadlock(bool) { c.reports++ }

func TestReportLastsAsLongAsTheContention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(t)
		f.setWaiters("x", 3)
		if got := f.reportOfXAfter(reports.Interval); got != "q,3,0" {
			t.Errorf("the report is %q", got)
		}
		f.setWaiters("x", 0)
		if got := f.reportOfXAfter(reports.Interval); got != "" || f.state != idle {
			t.Errorf("the report is %q, and the monitor's state %v", got, f.state)
		}
	})
}

func TestWaiterThatComesJustAfterASnapshotIsNotForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(t)
		f.afterSnapshot = func() { f.setWaiters("x", 1) }
		f.Contended("x", 0)
		if got := f.reportOfXAfter(2 * reports.Interval); got != "q,1,0" {
			t.Errorf("the report is %q", got)
		}
	})
}

func TestDeadlockMarksEveryWaitAndIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, names := newFake(t), [2]string{"x", "y"}
		var calls [2]fakeCall
		for i, name := range names {
			value, count := f.signer.Sign(time.Now(), wire.Exclusive, nil, wire.DefaultSlow)
			wait := reports.Wait{Count: 10 + count, Mode: wire.Exclusive, Key: reports.Key{Name: name}}
			f.values[name] = value
			f.keys[name] = KeySnapshot{
				Holders: []Holder{{Count: count, Call: &calls[i]}}, Waiters: 1,
				Nested: []NestedWait{{Wait: wait, Holds: []Held{{names[1-i], 3 - count}}, Call: &calls[i]}},
			}
		}
		f.Contended("x", 0)
		f.Contended("y", 0)
		f.reportOfXAfter(5 * time.Second)
		if want := [2]fakeCall{{links: 2, reports: 1}, {links: 2}}; calls != want {
			t.Errorf("got %+v, want %+v", calls, want)
		}
	})
}
