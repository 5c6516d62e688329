package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/weblock/weblock/internal/contention/reports"
	"github.com/weblock/weblock/internal/wire"
	"github.com/weblock/weblock/weblocker"
)

// heldFor needs a holder that has a Since. It is never negative, though the holder's
// clock may be ahead of ours.
func heldFor(h weblocker.Holder) time.Duration { return max(time.Since(h.Since), 0) }

func slow(h weblocker.Holder) bool {
	return !h.Parked && heldFor(h) >= cmp.Or(h.SlowAfter, wire.DefaultSlow)
}

func heldText(h weblocker.Holder) string {
	if h.Since.IsZero() {
		return "-"
	}
	text := durationText(heldFor(h))
	if h.MayIncludeWait {
		text = "<=" + text
	}
	if slow(h) {
		text += " (slow)"
	}
	return text
}

func waitingText(lock weblocker.LockInfo) string {
	if lock.AtLeast {
		return strconv.Itoa(lock.Waiting) + "+"
	}
	return strconv.Itoa(lock.Waiting)
}

// writeQueue numbers only the waiters whose position is certain.
func writeQueue(w io.Writer, lock weblocker.LockInfo) {
	switch {
	case lock.Waiting == 0:
		return
	case lock.AtLeast:
		fmt.Fprintf(w, "\nWaiting: at least %d\n", lock.Waiting)
	default:
		fmt.Fprintf(w, "\nWaiting: %d\n", lock.Waiting)
	}
	behind := make([]int, len(lock.Waiters))
	for i, waiter := range lock.Waiters {
		behind[i] = waiter.Behind
	}
	knownPositions := reports.KnownPositions(behind, lock.Waiting, lock.AtLeast)
	for i, waiter := range lock.Waiters {
		position, who := "-", callerText(waiter.Caller)
		if i < knownPositions {
			position = fmt.Sprintf("%d.", i+1)
		}
		if waiter.Behind > 0 {
			who += fmt.Sprintf(", and %d more there", waiter.Behind)
		}
		fmt.Fprintf(w, "  %s\t%s\t%s\tfor %s\t%s\n", position, who, waiter.Mode, durationText(waiter.Waited), metaText(waiter.Meta))
	}
}

// writeDeadlocks writes each once. A lock is in one at most.
func writeDeadlocks(w io.Writer, locks []weblocker.LockInfo) {
	written := make(map[weblocker.Key]bool)
	name := func(key weblocker.Key) string { return quote(key.Namespace) + " " + quote(key.ID) }
	for _, lock := range locks {
		if lock.Deadlock == nil || written[lock.Key] {
			continue
		}
		fmt.Fprintln(w, "\nDeadlock:")
		for _, l := range lock.Deadlock.Links {
			written[l.Key] = true
			fmt.Fprintf(w, "  %s is held by %s at %s, which waits for %s\n", name(l.Key), callerText(l.Holder), quote(l.Place), name(l.WaitsFor))
		}
	}
}
