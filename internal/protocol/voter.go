package protocol

import (
	"context"
	"sync"
	"time"
)

const (
	// minGrace is the least time that a healthy voter gets once the others have answered.
	minGrace = 25 * time.Millisecond

	// Past either bound, a stray vote is left to its TTL.
	maxStrays = 10_000
	strayLife = time.Minute
	// strayPause is the time between tries while a voter fails.
	strayPause = 250 * time.Millisecond
)

// A voter is one server of a quorum.
type voter struct {
	q        *Quorum
	t        *transport
	listener *listener

	mu        sync.Mutex    // guards the rest
	silent    time.Time     // since when requests have gone unanswered; zero if none has
	roundTrip time.Duration // of the last answer
	strays    []stray       // oldest first; clearStrays runs while there are any
}

// A stray is a vote that a voter may still have, because it missed the release.
// It would count against every later holder until its TTL ended.
type stray struct {
	key, value string
	until      time.Time
}

func (v *voter) start(c *call, then func(*call)) {
	sent := time.Now()
	v.mu.Lock()
	if v.silent.IsZero() {
		v.silent = sent
	}
	v.mu.Unlock()
	v.t.start(c, func(c *call) {
		if !Unheard(c.err) {
			v.mu.Lock()
			v.silent, v.roundTrip = time.Time{}, time.Since(sent)
			v.mu.Unlock()
		}
		then(c)
	})
}

// silence returns since when an answer has been awaited, which is sent at the
// latest, and how long the last one took.
func (v *voter) silence(sent time.Time) (since time.Time, roundTrip time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.silent.IsZero() && v.silent.Before(sent) {
		sent = v.silent
	}
	return sent, v.roundTrip
}

// overdue is when to stop expecting an answer to a request that others took so
// long to answer. For a hung server that time is long past, so waiting for it adds
// no latency, while one that is merely far away, or still connecting, is waited for.
func (v *voter) overdue(sent time.Time, others time.Duration) time.Time {
	since, roundTrip := v.silence(sent)
	return since.Add(minGrace + 3*max(roundTrip, others))
}

// undo takes back a vote. It calls tried after the first try, and goes on if that failed.
func (v *voter) undo(key, value string, tried func()) {
	v.start(v.undoCall(key, value), func(c *call) {
		if c.err != nil {
			v.owe(key, value)
		}
		tried()
	})
}

func (v *voter) undoCall(key, value string) *call {
	return v.q.releaseCall(key, value, verbUndo, "", 0)
}

// owe has a vote taken back once the voter answers again. The value must be retired.
func (v *voter) owe(key, value string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.strays) >= maxStrays {
		return
	}
	if v.strays = append(v.strays, stray{key, value, time.Now().Add(strayLife)}); len(v.strays) == 1 {
		go v.clearStrays(v.strays[0])
	}
}

// clearStrays ends when none is left, or the transport closes. It sends one
// request at a time, so a voter that is down costs one goroutine.
func (v *voter) clearStrays(s stray) {
	for more := true; more; s, more = v.nextStray() {
		for time.Now().Before(s.until) {
			err := v.t.do(context.Background(), v.undoCall(s.key, s.value), v.t.patience(), nil)
			if err == nil || Lasting(err) {
				break
			}
			select {
			case <-time.After(strayPause):
			case <-v.t.closed:
				return
			}
		}
	}
}

// nextStray drops the oldest, and returns the one behind it.
func (v *voter) nextStray() (stray, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.strays = v.strays[1:]; len(v.strays) == 0 {
		v.strays = nil
		return stray{}, false
	}
	return v.strays[0], true
}
