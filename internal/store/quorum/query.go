package quorum

import "github.com/weblock/weblock/internal/wire"

// This file has the coordinator's inputs that change nothing.

// probe finds out whether a majority would grant a lock.
func (c *coordinator) probe(r *wire.Request, onEnd func(*tally)) {
	c.startRound(&round{command: command{op: opForward, request: r}, agrees: anyAnswer, onEnd: onEnd})
}

// findResponsive ends as soon as a majority has answered anything about key.
func (c *coordinator) findResponsive(key string, onEnd func(*tally)) {
	c.startRound(&round{command: command{op: opExists, key: key}, agrees: anyAnswer, onEnd: onEnd})
}

// inspect reads a lock on every server, for mergeStates.
func (c *coordinator) inspect(key string, from wire.Source, onEnd func(*tally)) {
	c.startRound(&round{command: command{op: opInspect, key: key, source: from}, agrees: anyAnswer, awaitAll: true, onEnd: onEnd})
}

// mergeStates turns the servers' answers to inspect into one state. The holders are
// the values that may have a majority. There can be several only while a server is silent.
func mergeStates(t *tally, majority int) wire.State {
	var all, merged wire.State
	for _, answer := range t.answers() {
		all.Holders = append(all.Holders, answer.state.Holders...)
		all.Waiters = append(all.Waiters, answer.state.Waiters...)
	}
	// With this many votes among the answers, the silent servers could complete a majority.
	silent := len(t.replies) - t.answered()
	needed := majority - silent

	// Each locker is shown once. A holder's also has tickets, on the servers that refused it.
	shown := make(map[string]bool)
	votes := make(map[string]int)
	for _, h := range all.Holders {
		value := wire.WithoutMinHold(h.Value)
		if votes[value]++; votes[value] == needed {
			merged.Holders = append(merged.Holders, h)
			shown[lockerOf(h.Value)] = true
		}
	}

	// A holder's majority refuses every waiter. A ticket on fewer servers was left by a vote that came late.
	tickets := make(map[string]int)
	for _, w := range all.Waiters {
		tickets[lockerOf(w.Value)]++
	}
	all.SortWaiters()
	for _, w := range all.Waiters {
		if locker := lockerOf(w.Value); !shown[locker] && tickets[locker] >= needed {
			w.Value = wire.EntryID(w.Value) // as its own locker knows it
			merged.Waiters = append(merged.Waiters, w)
			shown[locker] = true
		}
	}
	return merged
}

// lockerOf returns the id of the locker that made value, or "" for another kind of client.
func lockerOf(value string) string {
	signature, _ := wire.ParseValue(value)
	return signature.LockerID
}
