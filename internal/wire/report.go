package wire

import (
	"strings"
	"time"
)

const (
	// ReportTTL is how long a contention report counts after it was written.
	ReportTTL = 6 * time.Second
	// DefaultSlow is the slow threshold of a value that names none.
	DefaultSlow = 5 * time.Second

	// reportsMark ends the id of a locker that writes reports. It is inside the id so that
	// values keep their layout, and it leaves 72 of the id's bits random.
	reportsMark = "000002"
)

// A Report is the contention report that one locker has written beside a lock.
// Package reports reads its text.
type Report struct {
	LockerID string
	Text     string
	Written  int64 // the store's time, in milliseconds
	Age      time.Duration
}

// MarkID turns 24 random digits into the id of a locker that writes reports. If such a
// locker holds a lock and has no report beside it, none of its callers waits for that lock.
// For any other locker, a missing report says nothing.
func MarkID(random string) string { return random[:len(random)-len(reportsMark)] + reportsMark }

// WritesReports reports whether MarkID made the id.
func WritesReports(lockerID string) bool { return strings.HasSuffix(lockerID, reportsMark) }

// ReportsKey names the hash of a lock's contention reports.
func ReportsKey(prefix, key string) string {
	b := appendQueueKey(make([]byte, 0, 128), prefix, key)
	b[len(prefix)+len(Reserved)] = 'n'
	return string(b)
}
