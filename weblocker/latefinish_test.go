package weblocker_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/faultlink"
	wl "github.com/weblock/weblock/weblocker"
)

func TestReleaseInARunSaysWhetherRedisHasTheFinish(t *testing.T) {
	rows := []struct {
		name      string
		fate      faultlink.Fate // of the finish's first copy
		duplicate bool           // another run begins and fails before the finish arrives
		want      string         // in the error of Release, or "" for none
	}{
		{"late", faultlink.Pass, false, ""},
		{"too late", faultlink.Pass, true, "came too late"},
		{"sent again, too late", faultlink.Disconnect, true, "no answer"},
	}
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			simulated(t, func(w *world) {
				worker, other := w.process(), w.process()
				token := other.parked()
				var released error
				w.ok(worker.runWith(token, func(ctx context.Context) error {
					time.Sleep(900 * time.Millisecond)
					if row.fate != faultlink.Pass {
						worker.link.Once(stepRequest("release"), faultlink.Fault{Request: row.fate})
					}
					worker.link.Once(stepRequest("release"), faultlink.Fault{Before: func() {
						time.Sleep(300 * time.Millisecond)
						if row.duplicate {
							w.is(other.runWith(token, failJob), errJob)
						}
					}})
					lock, _ := wl.FromContext(ctx)
					released = lock.Release(ctx)
					return nil
				}, wl.WithTTL(time.Second)))
				if row.want == "" {
					w.ok(released)
					other.findsFree()
					return
				}
				w.true(other.soleHolder().Parked, "the hold is not parked")
				w.is(released, wl.ErrReleaseFailed)
				w.true(strings.Contains(released.Error(), row.want), "got %v", released)
			})
		})
	}
}
