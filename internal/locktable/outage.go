package locktable

import (
	"cmp"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

const (
	probeEvery = 100 * time.Millisecond
	// shardLife is how long a server is watched after the last caller with an outage limit came.
	shardLife = time.Minute
)

// A shard is the health of one server, for callers with an outage limit. While
// those are turned away they send nothing, so the shard probes the server itself.
type shard struct {
	name string
	// failingSince is when the first request was sent that no success has followed,
	// or 0. Silence counts, since an outage limit may be shorter than the command timeout.
	failingSince Time
	fault        error

	key       string        // one that the server has, to address probes with
	limit     time.Duration // of the last caller
	watchedAt Time
	timer     timer
}

func (s *shard) cause() error { return cmp.Or(s.fault, wire.ErrNoAnswer) }

func (t *Table) watchShard(k *key, w *Waiter) {
	if w.options().OutageLimit == 0 || t.closed {
		return
	}
	s := t.shards[w.call.Shard]
	if s == nil {
		s = &shard{name: w.call.Shard}
		s.timer.owner = s
		t.shards[s.name] = s
		t.timers.set(&s.timer, t.now.Add(shardLife))
	}
	s.key, s.limit, s.watchedAt, k.shard = k.name, w.options().OutageLimit, t.now, s
}

// outageEnds reports whether w's outage limit has been reached. While the lock is
// held here it is known to be held, and a caller that fails open must not be told otherwise.
func (t *Table) outageEnds(k *key, w *Waiter) bool {
	limit := w.options().OutageLimit
	return limit > 0 && k.shard.failingSince != 0 && t.now >= k.shard.failingSince.Add(limit) && k.exclusiveHolder() == nil
}

// nextOutageCheck is the soonest that outageEnds could become true.
func (t *Table) nextOutageCheck(w *Waiter) Time {
	limit := w.options().OutageLimit
	if limit == 0 {
		return Never
	}
	if at := cmp.Or(w.key.shard.failingSince, t.now).Add(limit); at > t.now {
		return at
	}
	return t.now.Add(probeEvery) // it waits for a holder here to leave
}

// awaitShard notes that a request is on its way. If that one is lost, a probe
// shows in good time that the server is not to blame.
func (t *Table) awaitShard(s *shard) {
	if s != nil && s.failingSince == 0 {
		s.failingSince = t.now
		t.timers.set(&s.timer, t.now.Add(min(s.limit/2, t.cfg.CommandTimeout)))
	}
}

func (t *Table) hearShard(s *shard, o *wire.Outcome) {
	switch {
	case s == nil:
	case o.Fault == wire.NoFault:
		s.failingSince, s.fault = 0, nil
	default:
		t.awaitShard(s)
		s.fault = o.Err
	}
}

func (s *shard) fire(t *Table) {
	switch {
	case t.closed || t.now >= s.watchedAt.Add(shardLife) && (s.failingSince == 0 || t.waiting == 0):
		s.failingSince = 0
		if t.shards[s.name] == s {
			delete(t.shards, s.name)
		}
	case s.failingSince == 0:
		t.timers.set(&s.timer, s.watchedAt.Add(shardLife))
	default:
		t.send(t.newRequest(forProbe, wire.Probe, s.key), s)
		t.timers.set(&s.timer, t.now.Add(probeEvery))
	}
}
