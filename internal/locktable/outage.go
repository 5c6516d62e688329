package locktable

import (
	"cmp"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

const (
	probeEvery = 100 * time.Millisecond
	// watchShardFor is how long a server is watched after the last caller with an outage limit came.
	watchShardFor = time.Minute
)

// A shard is the health of one server, for callers with an outage limit. During an outage
// those are refused at once and send nothing, so the shard probes the server itself.
type shard struct {
	name string
	// failingSince is when the first request was sent that no success has followed,
	// or 0. Silence counts, since an outage limit may be shorter than the command timeout.
	failingSince Time
	fault        error

	probeKey    string        // a key that the server has, to address probes with
	outageLimit time.Duration // of the last caller
	lastUsed    Time
	timer       timer
}

func (sh *shard) cause() error { return cmp.Or(sh.fault, wire.ErrNoAnswer) }

func (t *Table) watchShard(k *key, w *Waiter) {
	if w.options().OutageLimit == 0 || t.closed {
		return
	}
	sh := t.shards[w.call.Shard]
	if sh == nil {
		sh = &shard{name: w.call.Shard}
		sh.timer.owner = sh
		t.shards[sh.name] = sh
		t.timers.set(&sh.timer, t.now.Add(watchShardFor))
	}
	sh.probeKey, sh.outageLimit, sh.lastUsed = k.name, w.options().OutageLimit, t.now
	k.shard = sh
}

// outageLimitReached reports whether w's wait must end for an outage. While the lock is held
// in this process it is known to be held, and a caller that fails open must not be told otherwise.
func (t *Table) outageLimitReached(k *key, w *Waiter) bool {
	limit := w.options().OutageLimit
	if limit == 0 || k.exclusiveHolder() != nil {
		return false
	}
	return k.shard.failingSince != 0 && t.now >= k.shard.failingSince.Add(limit)
}

// nextOutageCheck is the soonest that outageLimitReached could become true.
func (t *Table) nextOutageCheck(w *Waiter) Time {
	limit := w.options().OutageLimit
	if limit == 0 {
		return Never
	}
	if at := cmp.Or(w.key.shard.failingSince, t.now).Add(limit); at > t.now {
		return at
	}
	return t.now.Add(probeEvery) // the limit has passed, and it waits for a holder here to leave
}

// expectReplyFrom records that a request is on its way to a shard, which may be nil. If only
// that request is lost, a probe shows before the outage limit that the server is healthy.
func (t *Table) expectReplyFrom(sh *shard) {
	if sh != nil && sh.failingSince == 0 {
		sh.failingSince = t.now
		t.timers.set(&sh.timer, t.now.Add(min(sh.outageLimit/2, t.cfg.CommandTimeout)))
	}
}

func (t *Table) recordShardOutcome(sh *shard, o *wire.Outcome) {
	switch {
	case sh == nil:
	case o.Fault == wire.NoFault:
		sh.failingSince, sh.fault = 0, nil
	default:
		t.expectReplyFrom(sh)
		sh.fault = o.Err
	}
}

func (sh *shard) fire(t *Table) {
	mayMatterToAWaiter := sh.failingSince != 0 && t.queued > 0
	unused := t.now >= sh.lastUsed.Add(watchShardFor) && !mayMatterToAWaiter
	switch {
	case t.closed || unused:
		sh.failingSince = 0
		if t.shards[sh.name] == sh {
			delete(t.shards, sh.name)
		}
	case sh.failingSince == 0:
		t.timers.set(&sh.timer, sh.lastUsed.Add(watchShardFor))
	default:
		t.send(t.newRequest(forProbe, wire.Probe, sh.probeKey), sh)
		t.timers.set(&sh.timer, t.now.Add(probeEvery))
	}
}
