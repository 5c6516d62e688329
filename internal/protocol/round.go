package protocol

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// minGrace is the least time that a healthy voter gets once the others have answered.
const minGrace = 25 * time.Millisecond

// A voter is one server of a quorum.
type voter struct {
	t        *transport
	listener *listener

	mu        sync.Mutex    // guards the rest
	silent    time.Time     // since when requests have gone unanswered; zero if none has
	roundTrip time.Duration // of the last answer
}

func (v *voter) start(c *call, then func(*call)) {
	sent := time.Now()
	v.mu.Lock()
	if v.silent.IsZero() {
		v.silent = sent
	}
	v.mu.Unlock()
	v.t.start(c, func(c *call) {
		if c.err == nil {
			v.mu.Lock()
			v.silent, v.roundTrip = time.Time{}, time.Since(sent)
			v.mu.Unlock()
		}
		then(c)
	})
}

// overdue is when to stop expecting an answer to a request sent at sent. For a
// hung server that time is long past, so waiting for it adds no latency, while
// one that is merely far away is waited for.
func (v *voter) overdue(sent time.Time) time.Time {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.silent.IsZero() && v.silent.Before(sent) {
		sent = v.silent
	}
	return sent.Add(minGrace + 3*v.roundTrip)
}

// A question is put to every voter at once.
type question struct {
	call  func() *call
	agree func(*call) bool
	// after sees every call once the result is known, late ones included.
	after func(v *voter, c *call, carried bool)
}

// A tally is the answers that came before the result was known.
type tally struct {
	answers         []*call // by voter; nil while it is pending
	yes, no, failed int
	fault           error
}

func (t *tally) pending() int { return len(t.answers) - t.yes - t.no - t.failed }

// A round is one question being answered.
type round struct {
	q *Quorum
	question
	changed chan struct{}

	mu   sync.Mutex // guards the rest
	over bool
	tally
}

// ask returns as soon as the result is known, and with an error if too few
// voters answered to speak for the quorum.
func (q *Quorum) ask(ctx context.Context, p patience, qn question) (tally, error) {
	r := &round{q: q, question: qn, changed: make(chan struct{}, 1), tally: tally{answers: make([]*call, len(q.voters))}}
	sent := time.Now()
	for i, v := range q.voters {
		v.start(qn.call(), func(c *call) { r.record(i, c) })
	}
	timer := time.NewTimer(q.cfg.CommandTimeout)
	defer timer.Stop()
	var err error
	for err == nil {
		wait, known := r.plan(p, sent)
		if known {
			break
		}
		err = wait.wait(ctx, r.changed, timer)
	}
	return r.conclude(err)
}

func (r *round) record(i int, c *call) {
	r.mu.Lock()
	over, carried := r.over, r.yes >= r.q.majority
	if !over {
		r.answers[i] = c
		switch {
		case c.err != nil:
			r.failed++
			// The quorum's fault lasts only if every fault in it does.
			if r.fault == nil || !Lasting(c.err) {
				r.fault = c.err
			}
		case r.agree(c):
			r.yes++
		default:
			r.no++
		}
	}
	r.mu.Unlock()
	if over && r.after != nil {
		r.after(r.q.voters[i], c, carried)
	}
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// plan says whether the result is known, and if not how long to wait for it.
func (r *round) plan(p patience, sent time.Time) (_ patience, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.yes >= r.q.majority || r.pending() == 0 || r.q.blocks(r.no) || r.q.blocks(r.failed) {
		return p, true
	}
	if r.yes+r.no < r.q.majority {
		return p, false
	}
	var last time.Time
	for i, c := range r.answers {
		if overdue := r.q.voters[i].overdue(sent); c == nil && overdue.After(last) {
			last = overdue
		}
	}
	if last.Before(p.until) {
		p.until, p.expired = last, ErrNoAnswer
	}
	return p, false
}

func (r *round) conclude(waitErr error) (tally, error) {
	r.mu.Lock()
	r.over = true
	r.mu.Unlock()
	for i, c := range r.answers {
		if c != nil && r.after != nil {
			r.after(r.q.voters[i], c, r.yes >= r.q.majority)
		}
	}
	heard := r.yes + r.no
	if heard >= r.q.majority || r.q.blocks(r.no) {
		return r.tally, nil
	}
	if waitErr == nil {
		waitErr = r.fault
	}
	// The text only, for an unsent request: the other voters did get it.
	if Unsent(waitErr) && !Lasting(waitErr) {
		return r.tally, fmt.Errorf("only %d of %d servers answered: %s", heard, len(r.answers), waitErr.Error())
	}
	return r.tally, fmt.Errorf("only %d of %d servers answered: %w", heard, len(r.answers), waitErr)
}
