package main

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/weblock/weblock/internal/wire"
	"github.com/weblock/weblock/weblocker"
)

// detailWidth is how many characters of metadata, or of another client's value, a table shows.
const detailWidth = 80

// inColumns aligns the tab-separated lines that write makes.
func inColumns(w io.Writer, write func(io.Writer)) error {
	buffer := bufio.NewWriter(w) // keeps the first error for Flush
	columns := tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)
	write(columns)
	_ = columns.Flush()
	return buffer.Flush()
}

// writeTable writes a line for each holder.
func writeTable(w io.Writer, locks []weblocker.LockInfo) error {
	return inColumns(w, func(w io.Writer) {
		fmt.Fprintln(w, "NAMESPACE\tID\tMODE\tHOST\tPID\tASKED\tHELD\tTTL\tWAITING\tDETAILS")
		for _, lock := range locks {
			for _, h := range lock.Holders {
				host, pid, asked, details := "-", "-", "-", "value "+quote(h.Value)
				if namesHost(h.Caller) {
					host, pid, asked, details = quote(h.Host), strconv.Itoa(h.PID), ago(h.Asked), metaText(h.Meta)
				}
				if h.TakenBy != nil {
					details = participantsText(h)
				}
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", lock.Key.Namespace, quote(lock.Key.ID),
					modeText(h), host, pid, asked, heldText(h), ttlText(h.TTL), waitingText(lock), shorten(details))
			}
		}
		writeDeadlocks(w, locks)
	})
}

// writeLock writes all that is known of one lock.
func writeLock(w io.Writer, lock weblocker.LockInfo) error {
	return inColumns(w, func(w io.Writer) {
		state := "free"
		if lock.Held() {
			state = "held"
		}
		fmt.Fprintf(w, "%s is %s\n", keyText(lock.Key), state)
		for _, h := range lock.Holders {
			fmt.Fprintf(w, "\nHolder: %s\n  mode\t%s\n  ttl\t%s\n", holderText(h), modeText(h), ttlText(h.TTL))
			if namesHost(h.Caller) {
				fmt.Fprintf(w, "  asked\t%s (%s)\n  held\t%s\n  meta\t%s\n", ago(h.Asked), h.Asked.UTC().Format(time.RFC3339), heldText(h), metaText(h.Meta))
			}
			if h.TakenBy != nil {
				fmt.Fprintf(w, "  first taken by\t%s\n", callerAndMetaText(*h.TakenBy))
			}
			for _, other := range h.Others {
				fmt.Fprintf(w, "  also at work\t%s\n", callerAndMetaText(other))
			}
			fmt.Fprintf(w, "  value\t%s\n", quote(h.Value))
		}
		writeQueue(w, lock)
		writeDeadlocks(w, []weblocker.LockInfo{lock})
	})
}

// namesHost reports whether the value is in the layout that names a host.
func namesHost(c weblocker.Caller) bool { return !c.Asked.IsZero() }

func keyText(key weblocker.Key) string { return key.Namespace + " " + quote(key.ID) }

func callerText(c weblocker.Caller) string {
	_, _, hasToken := wire.ParseHold(c.Value)
	switch {
	case namesHost(c):
		return fmt.Sprintf("%s pid %d", quote(c.Host), c.PID)
	case hasToken: // a participant of release 2 does not say who it is
		return "an unknown process"
	}
	return "another kind of client"
}

// holderText does not pass off the first holder of a parked lock as being at work.
func holderText(h weblocker.Holder) string {
	if h.Parked {
		return "a parking, first taken by " + callerText(h.Caller)
	}
	return callerText(h.Caller)
}

func callerAndMetaText(c weblocker.Caller) string {
	if len(c.Meta) == 0 {
		return callerText(c)
	}
	return callerText(c) + " " + metaText(c.Meta)
}

// participantsText is the DETAILS of a resumed hold. The metadata comes last, since a long line is cut.
func participantsText(h weblocker.Holder) string {
	text := "(first taken by " + callerText(*h.TakenBy)
	if len(h.Others) > 0 {
		text += fmt.Sprintf("; %d more at work", len(h.Others))
	}
	if len(h.Meta) == 0 {
		return text + ")"
	}
	return text + ") " + metaText(h.Meta)
}

func modeText(h weblocker.Holder) string {
	switch {
	case h.Parked:
		return "parked"
	case h.Resting:
		return "resting"
	case h.Mode == weblocker.ModeLimited:
		return fmt.Sprintf("%s(%d)", h.Mode, h.Limit)
	}
	return string(h.Mode)
}

func metaText(meta map[string]string) string {
	if len(meta) == 0 {
		return "-"
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(meta)) {
		pairs = append(pairs, quote(name)+"="+quote(meta[name]))
	}
	return strings.Join(pairs, " ")
}

func ttlText(ttl time.Duration) string {
	if ttl < 0 {
		return "none"
	}
	return durationText(ttl)
}

// ago gives a negative time if the holder's clock is ahead of ours.
func ago(t time.Time) string { return durationText(time.Since(t)) + " ago" }

func durationText(d time.Duration) string {
	if d.Abs() < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func shorten(text string) string {
	if short := fmt.Sprintf("%.*s", detailWidth, text); short != text {
		return short + "..."
	}
	return text
}
