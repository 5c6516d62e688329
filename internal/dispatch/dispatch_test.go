package dispatch_test

import (
	"runtime"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/weblock/weblock/internal/dispatch"
)

func TestFlushDoesNotWaitForAWorkerWhichKeepsTheOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, stuck := dispatch.New(1), make(chan struct{})
		var q dispatch.Queue
		var ran []int
		d.Add(&q, func() { <-stuck; ran = append(ran, 1) })
		d.Schedule(&q)
		synctest.Wait()
		d.Add(&q, func() { ran = append(ran, 2) })
		d.Flush(&q)
		if q.Len() != 1 {
			t.Errorf("%d functions wait behind the one that is stuck, want 1", q.Len())
		}
		close(stuck)
		<-d.Idle()
		if !slices.Equal(ran, []int{1, 2}) {
			t.Errorf("they ran as %v", ran)
		}
	})
}

func TestFlushRunsAQueueThatNoWorkerIsFreeFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, stuck := dispatch.New(2), make(chan struct{})
		defer close(stuck)
		for range 2 {
			q := new(dispatch.Queue)
			d.Add(q, func() { <-stuck })
			d.Schedule(q)
		}
		var q dispatch.Queue
		runs := 0
		d.Add(&q, func() { runs++ })
		d.Schedule(&q)
		if synctest.Wait(); runs != 0 {
			t.Fatal("a third worker was started")
		}
		if d.Flush(&q); runs != 1 {
			t.Errorf("it ran %d times", runs)
		}
	})
}

func TestFunctionMayFlushItsOwnQueue(t *testing.T) {
	d := dispatch.New(1)
	var q dispatch.Queue
	var ran []int
	d.Add(&q, func() {
		d.Add(&q, func() { ran = append(ran, 2) })
		d.Flush(&q)
		ran = append(ran, 1)
	})
	if d.Flush(&q); !slices.Equal(ran, []int{1, 2}) {
		t.Errorf("they ran as %v", ran)
	}
}

func TestGoexitStopsNoLaterFunction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := dispatch.New(1)
		var q dispatch.Queue
		runs := 0
		for range 3 {
			d.Add(&q, func() { runs++; runtime.Goexit() })
		}
		go d.Flush(&q)
		if synctest.Wait(); runs != 3 {
			t.Errorf("%d of 3 ran", runs)
		}
		<-d.Idle()
	})
}
