package wire

import (
	"strings"
	"time"
)

const (
	// ReportTTL is how long a note counts after it was written.
	ReportTTL = 6 * time.Second
	// DefaultSlow is the slow threshold of a value that names none.
	DefaultSlow = 5 * time.Second

	// reportsMark ends the id of a locker that writes notes. It is inside the id so that
	// values keep their layout, and it leaves 72 of the id's bits random.
	reportsMark = "000002"
)

// A Report is what one locker has written beside a lock. Package notes reads its text.
type Report struct {
	LockerID string
	Text     string
	Written  int64 // the store's time, in milliseconds
	Age      time.Duration
}

// MarkID turns 24 random digits into the id of a locker that writes notes. A holder
// with such an id and no note has nobody waiting behind it, which cannot be said of others.
func MarkID(random string) string { return random[:len(random)-len(reportsMark)] + reportsMark }

// WritesReports reports whether MarkID made the id.
func WritesReports(lockerID string) bool { return strings.HasSuffix(lockerID, reportsMark) }

// ReportsKey names the hash of a lock's notes.
func ReportsKey(prefix, key string) string {
	b := appendQueueKey(make([]byte, 0, 128), prefix, key)
	b[len(prefix)+len(Reserved)] = 'n'
	return string(b)
}
