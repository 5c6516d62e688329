package locktable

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
