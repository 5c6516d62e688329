package weblocker

import (
	"cmp"
	"time"

	"github.com/weblock/weblock/internal/backport"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/wire"
)

// This file describes a hold that has a hold token by the participants that work in it.

// withHoldState corrects h, which describes the lock's value and so the first holder, by the
// state of its hold as it was at seen. A zero state changes nothing.
func (h Holder) withHoldState(state *wire.HoldState, seen time.Time) Holder {
	if len(state.AtWork) == 0 {
		if state.Parked || state.InMinHold {
			h.Parked, h.Resting, h.Since, h.MayIncludeWait = state.Parked, state.InMinHold, time.Time{}, false
		}
		return h
	}
	var described Holder
	var others []Caller
	for i, worker := range state.AtWork {
		if i > 0 {
			others = append(others, described.Caller)
		}
		described = h.describeWorker(worker, seen)
	}
	if last := state.AtWork[len(state.AtWork)-1]; last.ID != wire.FirstParticipant {
		described.TakenBy = backport.New(h.Caller)
	}
	described.Value, described.TTL, described.Others, described.workerIDs = h.Value, h.TTL, others, state.WorkerIDs()
	return described
}

// describeWorker describes one participant in the hold whose first holder is h.
func (h Holder) describeWorker(worker wire.Worker, seen time.Time) Holder {
	switch {
	case worker.ID == wire.FirstParticipant:
	case worker.Known:
		h = describeHolder(worker.Value)
	default:
		h = Holder{Caller: Caller{Value: h.Value, Mode: ModeExclusive}}
	}
	if worker.Known {
		h.Since, h.MayIncludeWait = seen.Add(-worker.Worked), false
	}
	return h
}

// valueAtWork returns the own value of the participant that a refusal saw at work, or else the lock's value.
func valueAtWork(lockValue string, refusal *locktable.Effect) string {
	if refusal == nil || refusal.HoldState == nil || len(refusal.HoldState.AtWork) == 0 {
		return lockValue
	}
	atWork := refusal.HoldState.AtWork
	return cmp.Or(atWork[len(atWork)-1].Value, lockValue)
}

// isUnknownParticipant reports whether who stands for a participant of weblock's release 2. Only
// such a Caller has the value of a hold with a hold token, and no host.
func (who Caller) isUnknownParticipant() bool {
	if who.Host != "" {
		return false
	}
	_, signed := wire.ParseValue(who.Value)
	_, _, hasToken := wire.ParseHold(who.Value)
	return signed && hasToken
}

// onlyOn reports whether a process on this host holds the lock, and none on any other is at work in it.
func (h Holder) onlyOn(host string) bool {
	for _, other := range h.Others {
		if other.Host != host {
			return false
		}
	}
	return h.Host == host && !h.Parked
}

// victims names those at work, for an eviction that must spare whoever has come since h was read.
// It returns nil for a lock in its minimum hold, which nobody can join.
func (h Holder) victims() *wire.Victims {
	switch {
	case h.Resting:
		return nil
	case h.workerIDs == nil: // the holder may yet lend or park its lock
		return &wire.Victims{IDs: []string{wire.FirstParticipant}}
	}
	return &wire.Victims{IDs: h.workerIDs}
}
