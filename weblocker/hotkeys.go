package weblocker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/contention/hotkeys"
	"github.com/weblock/weblock/internal/wire"
)

// leastHotWait keeps the ranking off the path of brief hand-offs.
const leastHotWait = 5 * time.Millisecond

// tallyLocked counts the end of a wait for a lock that was found taken.
func (c *call) tallyLocked(e *Event, now wire.Time) {
	w := &c.core.watch
	tally := hotkeys.Tally{Key: hotkeys.Key(c.key), Calls: 1, Waited: e.Waited}
	if refusal, ok := backport.AsType[*AcquireError](e.Err); ok && crowdedOut(refusal.Reason) {
		tally.Refused = 1
		if w.alarms.Refused(time.Now(), tally.Key, refusal.QueueLength, e.Holder) {
			c.core.startRoundsLocked()
		}
	} else if e.Waited < leastHotWait {
		return
	}
	w.ranking.Add(time.Duration(now), tally)
}

// crowdedOut leaves out ErrLocked, which is routine for those who ask not to wait.
func crowdedOut(reason error) bool {
	return !errors.Is(reason, ErrUnavailable) &&
		(errors.Is(reason, ErrTimeout) || errors.Is(reason, ErrQueueFull) || errors.Is(reason, context.DeadlineExceeded))
}

func (c *core) warnOfHotKeys(warnings []hotkeys.Warning) {
	for _, w := range warnings {
		attrs := append(keyAttrs(Key(w.Key)), slog.Int("refused", w.Refused), slog.Int("queue", w.Queue))
		if w.Holder != "" {
			attrs = append(attrs, slog.String("holder", describeHolder(w.Holder).String()))
		}
		c.notice(slog.LevelWarn, "weblock: hot key", attrs...)
	}
}

func (l *peeked) HotKeys(n int) []hotkeys.Tally {
	l.core.mu.Lock()
	defer l.core.mu.Unlock()
	return l.core.watch.ranking.Top(time.Duration(l.core.now()), n)
}
