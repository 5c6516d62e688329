package main

// clientBugs each take out one of the rules for a client in docs/protocol.md.
var clientBugs = []bug{
	inWire("a lease has no allowance for drift", "time", "lease - lease/100 - 2*time.Millisecond", "lease", scenario("lease"), simulated),
	inTable("a lease counts from its arrival", "grant", "lease{validUntil: wire.ValidUntil(g.SentAt,", "lease{validUntil: wire.ValidUntil(t.now,",
		scenario("lease"), simulated, searched),
	inTable("a renewal counts from its reply", "lease", "wire.ValidUntil(p.request.SentAt, ttl)", "wire.ValidUntil(t.now, ttl)", scenario("lease"), simulated),
	inTable("a full lease is never too late", "grant", "case g.FullLease && left > 0:", "case g.FullLease:", scenario("lease"), simulated),
	inTable("a late provisional lease is used", "grant", "left < t.minProvisionalLease(w):", "left <= 0:", scenario("confirming")),
	inTable("a grant outlives its eviction", "grant", "evictedSince := g.SentAt <= w.entry.evictedAt", "evictedSince := false", scenario("confirming")),
	inTable("an old grant displaces a newer holder", "grant", " || w.key.conflictingHolderSince(g.SentAt, w.options().Mode)", "", scenario("confirming")),
	inTable("send times repeat", "request", "max(t.now, t.lastSentAt+1)", "t.now", scenario("polling")),

	inTable("a ticket expires between polls", "poll", "t.minPollPause()), keepAlive)", "t.minPollPause()), 6*keepAlive)", scenario("polling"), simulated),
	inTable("a locker that gets no replies enqueues tickets", "candidates", "pollsBlind := p.purpose == forPoll && storeSilent", "pollsBlind := false", scenario("polling")),
	inTable("a released value is a candidate again", "grant", "\t\tt.setState(w, Queued)\n",
		"\t\tt.setState(w, Queued)\n\t\tt.send(t.newRelease(forCleanup, e), nil)\n", scenario("confirming"), simulated),

	inTable("a waiter that leaves is not cleaned up", "entry", "if e.state == unsent {\n\t\tt.setEntryState(e, gone)", "if true {\n\t\tt.setEntryState(e, gone)",
		scenario("leaving"), simulated, searched),
	inTable("an unwanted grant is kept", "cleanup", "if t.removing >= maxOrphans || usedForAnotherKey {", "if true || usedForAnotherKey {",
		scenario("cleanup"), simulated, searched),
	inTable("releaseAgain is ignored", "cleanup", "= e.releaseAgain, false, 0", "= false, false, 0", scenario("cleanup"), simulated, searched),
	inTable("a request in doubt is forgotten", "request", "e.releaseAgain || o.Delivery == wire.Unknown", "e.releaseAgain || false", scenario("cleanup")),
	inTable("a clean-up races its own release", "cleanup", "cut a minimum hold short.\n\t\te.releaseAgain = true", "\n\t\tt.send(t.newRelease(forCleanup, e), nil)",
		scenario("cleanup"), simulated),
	inTable("a failed release is not repeated", "cleanup", "if lastTryAfterClose || overLimits ||", "if true || lastTryAfterClose || overLimits ||",
		scenario("cleanup"), simulated, searched),

	inTable("a resent release reports a loss", "release", "case o.Held || o.Resent:", "case o.Held:", scenario("releasing")),
	inTable("a late release reports a loss", "release", "if t.now >= w.hold.validUntil {", "if false {", scenario("releasing")),
	inTable("a loss goes unreported", "release", "t.finishNotHeld(w, NotHeld)", "t.finish(w, OK, nil)", scenario("releasing")),

	inTable("a grant needs no replica", "grant", " || t.cfg.RequireFullLease\n", "\n", scenario("replicas")),
	inStore("a whole lease needs no replica", "exchange", "return t.Flags.Has(wire.FullLease) })", "return false })", test{stores, "TestAWholeLeaseWaitsForReplicas"}),
	inStore("a takeover does without the hold's record", "exchange", "return hasToken", "return hasToken && false", migrated("a takeover spares a hold that has a token")),
	inStore("a migrating slot stops exclusive locks", "exchange", "mayDropHelpers && allExclusive(e.request):", "false:", test{"./test/topology", "TestSlotMigration"}),
	inTable("a relay passes another locker's waiter", "relay", " && chain.keepsOrder(to)", "", scenario("relay"), simulated, searched),
}
