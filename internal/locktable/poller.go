package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A poller is one key's exchange with the store: when the next poll is due, and what
// the replies so far have shown. There is one for each key, however many callers wait.
type poller struct {
	// pending is the request that carries the queue, or an exclusive holder's release.
	// No poll leaves until it has ended. Changes in the meantime go in the next poll.
	pending *pendingRequest
	due     Time // when the store must next get the candidates, or Never

	contact     contact
	fault       error // of the last request
	silentSince Time  // since when requests have gone unanswered, or 0
	roundTrip   time.Duration

	holder        string   // the value last seen holding the lock
	holdState     sighting // of that holder's hold, if it has a hold token
	holderSince   Time     // when it was first seen
	holderIsSlow  bool     // it was seen again after extendAfter, so holds of this key tend to be long
	mayHaveTicket bool     // the store may have a ticket or a placeholder of ours
	lastGranted   int      // how many of the last request's candidates got the lock
}

// A sighting is the state of a hold, as the store gave it at some time. The zero value is none.
type sighting struct {
	state *wire.HoldState
	at    Time
}

// A contact says whether a key's last request was answered.
type contact uint8

const (
	notAsked contact = iota
	answered
	// While a key is unanswered it enqueues no ticket. A locker whose requests reach the
	// store but whose replies do not come back would keep winning grants that it never uses.
	unanswered
)

// pollBy brings the next poll forward to at, unless it is due sooner.
func (pl *poller) pollBy(at Time) { pl.due = min(pl.due, at) }

// recordOutcome records how a request for the key went.
func (pl *poller) recordOutcome(o *wire.Outcome, now Time) {
	pl.fault = o.Err
	if o.Delivery != wire.Answered {
		pl.contact = unanswered
		return
	}
	pl.contact, pl.silentSince = answered, 0
	pl.roundTrip = smooth(pl.roundTrip, max(now.Sub(o.Request.SentAt), 0))
}

// recordHolder records who has the lock.
func (pl *poller) recordHolder(holder string, now Time) {
	if holder == pl.holder {
		pl.holderIsSlow = now.Sub(pl.holderSince) >= extendAfter
	} else {
		pl.holder, pl.holderSince, pl.holderIsSlow = holder, now, false
	}
}

// reset forgets everything, once nobody here waits or holds. It keeps only a pending
// release with no candidates: a newcomer's poll could overtake that, and be refused by
// our own value. A newcomer need not wait for a request whose candidates have all gone.
func (pl *poller) reset() {
	p := pl.pending
	*pl = poller{due: Never}
	if p != nil && len(p.request.Candidates) == 0 {
		pl.pending, pl.silentSince = p, p.request.SentAt
	}
}

// smooth moves a running mean a quarter of the way to a sample.
func smooth(mean, sample time.Duration) time.Duration {
	if mean == 0 {
		return sample
	}
	return mean + (sample-mean)/4
}
