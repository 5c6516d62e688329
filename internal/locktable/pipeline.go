package locktable

import "time"

// A call for several keys takes them in order of their names, so that two such calls cannot
// deadlock. One after another, that costs a round trip for each key. A pipeline asks for them
// together instead:
//
//  1. The first waiter queues like any other. Each later one is a no-wait waiter, so it makes
//     one attempt, enqueues no ticket, and passes nobody.
//  2. If all are granted, the call has its keys after one round trip.
//  3. If one is not, the pipeline stops there. The keys before it are kept, and those after it
//     are released. So a call never waits for one key while it holds a later one.
//
// The table does step 3 by itself, since the caller's goroutine may be stuck in an observer.

// A pipeline is the waiters of one JoinAll, in the order of their keys.
type pipeline struct {
	waiters []*Waiter
	wanted  int // how many of them, from the first, may still keep a lock
}

func (t *Table) joinAll(waiters []*Waiter) {
	pipe := &pipeline{waiters: waiters, wanted: len(waiters)}
	for i, w := range waiters {
		w.pipeline, w.pipelineIndex = pipe, i
	}
	first := waiters[0]
	if t.join(first); first.state.Waiting() {
		first.key.queue.pipelineHeads = append(first.key.queue.pipelineHeads, first)
	}
	for _, w := range waiters[1:] {
		// Tentative waiters must not fill the table for those who need to wait. They do not
		// count towards a key's cap, so they have one of their own.
		k := t.keyFor(w.call.Key)
		noRoom := t.queued >= t.cfg.MaxTotalWaiters/2 || k.queue.tentative >= t.cfg.MaxWaiters
		if w.cutFromPipeline() || noRoom {
			t.emitRefusal(k, w, Cancelled, nil)
		} else {
			t.join(w)
		}
	}
}

// isTentative reports whether w is a later key of a pipeline, and so may be thrown away.
func (w *Waiter) isTentative() bool { return w.pipelineIndex > 0 }

// cutFromPipeline reports whether an earlier key of w's pipeline was not free, so that w must not keep its own.
func (w *Waiter) cutFromPipeline() bool {
	return w.pipeline != nil && w.pipelineIndex >= w.pipeline.wanted
}

// pipelineContinues reports whether later keys depend on w's getting its own at once.
func (w *Waiter) pipelineContinues() bool {
	return w.pipeline != nil && w.pipelineIndex+1 < w.pipeline.wanted
}

// stopPipelineAt gives up the keys after w's, because w must wait or has left. A waiter whose
// attempt is still pending is refused when its grant comes, which saves a second release.
func (t *Table) stopPipelineAt(w *Waiter) {
	if !w.pipelineContinues() {
		return
	}
	pipe := w.pipeline
	later := pipe.waiters[w.pipelineIndex+1 : pipe.wanted]
	pipe.wanted = w.pipelineIndex + 1
	for _, other := range later {
		if other.state == Holding || other.state == Lost {
			t.abandon(other)
		}
	}
}

// stopPipelines is for a key whose queue turns out to be blocked, or whose server fails.
func (t *Table) stopPipelines(k *key) {
	heads := k.queue.pipelineHeads
	k.queue.pipelineHeads = nil
	for _, w := range heads {
		t.stopPipelineAt(w)
	}
}

// A savedOutage is what a tentative waiter found out about a failing store. Its call would otherwise forget that:
//
//  1. The tentative waiter's attempt goes unanswered for most of the call's wait limit, and it is refused.
//  2. Nobody else here wants the key, so the key's poller is reset.
//  3. The call queues for the key, with too little time left to tell a hung store from a taken key.
type savedOutage struct {
	key     string
	fault   error
	silence time.Duration
	at      Time
}

// saveOutage is for a tentative waiter that is being refused. Only the first key
// that failed is saved, since that is the one which the call will queue for.
func (t *Table) saveOutage(w *Waiter, reason Reason) {
	if reason != Unavailable || w.call.Parent == nil || w.cutFromPipeline() {
		return
	}
	saved := savedOutage{key: w.key.name, fault: w.key.poller.fault, at: t.now}
	if since := w.key.silentSince(); since != 0 {
		saved.silence = t.now.Sub(since)
	}
	w.call.Parent.outage = saved
}

// restoreOutage has a newcomer's key go on from what its call has saved, unless that is old
// or the key has later knowledge. The store's next answer clears it.
func (t *Table) restoreOutage(w *Waiter) {
	if w.call.Parent == nil || w.call.Parent.outage.key != w.key.name {
		return
	}
	saved, pl := w.call.Parent.outage, &w.key.poller
	w.call.Parent.outage = savedOutage{}
	if pl.contact != notAsked || t.now.Sub(saved.at) > t.cfg.CommandTimeout {
		return
	}
	pl.fault = saved.fault
	if saved.silence > 0 {
		pl.silentSince = earlierSilence(pl.silentSince, t.now.Add(-saved.silence))
	}
}
