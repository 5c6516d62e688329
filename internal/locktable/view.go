package locktable

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// A contact is how a key's last request went.
type contact uint8

const (
	unasked contact = iota
	heard
	// unheard: the request got no reply. A locker that hears nothing must not keep
	// winning grants that it will never use, so it files no ticket until it does.
	unheard
)

// A view is what a key has learnt about its lock and its server.
type view struct {
	contact     contact
	fault       error // of the last request
	silentSince Time  // since when requests have gone unanswered, or 0
	trip        time.Duration

	holder      string // the last one seen
	holderSince Time   // when it was first seen
	longHold    bool   // the last rival that was watched held for long
	ticketed    bool   // the store may have a ticket or a placeholder of ours
	granted     int    // how many the last line let in
}

// note records how a request for the key went.
func (v *view) note(o *wire.Outcome, now Time) {
	v.fault = o.Err
	if o.Delivery != wire.Answered {
		v.contact = unheard
		return
	}
	v.contact, v.silentSince = heard, 0
	v.trip = smooth(v.trip, max(now.Sub(o.Request.SentAt), 0))
}

// seeHolder records who has the lock.
func (t *Table) seeHolder(k *key, holder string) {
	switch v := &k.view; holder {
	case "":
		return
	case v.holder:
		v.longHold = t.now.Sub(v.holderSince) >= extendAfter
	default:
		v.holder, v.holderSince, v.longHold = holder, t.now, false
	}
	k.assignVictims(holder)
}

// smooth moves a running mean a quarter of the way to a sample.
func smooth(mean, sample time.Duration) time.Duration {
	if mean == 0 {
		return sample
	}
	return mean + (sample-mean)/4
}
