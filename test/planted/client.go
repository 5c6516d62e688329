package main

// clientBugs each take out one of the rules for a client in docs/scripts.md.
var clientBugs = []bug{
	inWire("a lease has no allowance for drift", "time", "lease - lease/100 - 2*time.Millisecond", "lease", scenario("lease"), simulated),
	inTable("a lease counts from its arrival", "grant", "lease{until: wire.ValidUntil(g.Stamp,", "lease{until: wire.ValidUntil(t.now,",
		scenario("lease"), simulated, searched),
	inTable("a renewal counts from its reply", "lease", "wire.ValidUntil(f.request.Stamp, ttl)", "wire.ValidUntil(t.now, ttl)", scenario("lease"), simulated),
	inTable("a whole lease is never too late", "grant", "case g.Whole && left > 0:", "case g.Whole:", scenario("lease"), simulated),
	inTable("a late short lease is used", "grant", "case left < t.leastShortLease(w):", "case left <= 0:", scenario("confirming")),
	inTable("a grant outlives its eviction", "grant", "g.Stamp <= w.claim.evictedAt || ", "", scenario("confirming")),
	inTable("an old grant displaces a newer holder", "grant", " || w.key.heldSince(g.Stamp, w.spec().Mode)", "", scenario("confirming")),
	inTable("stamps repeat", "flight", "max(t.now, t.lastStamp+1)", "t.now", scenario("polling")),

	inTable("a ticket lapses between polls", "poll", "t.crowding()), life/pollsInALife)", "t.crowding()), 2*life)", scenario("polling"), simulated),
	inTable("a deaf locker files tickets", "line", " || f.purpose == forPoll && v.contact == unheard", "", scenario("polling")),
	inTable("a released value is claimed again", "grant", "\t\tt.become(w, Queued)\n",
		"\t\tt.become(w, Queued)\n\t\tt.send(t.newRelease(forSweep, c), nil)\n", scenario("confirming"), simulated),

	inTable("a waiter that leaves is not swept", "claim", "if c.state == unsent {\n\t\tt.move(c, gone)", "if true {\n\t\tt.move(c, gone)",
		scenario("leaving"), simulated, searched),
	inTable("an unwanted grant is kept", "sweep", "case c == nil && (t.cleanups >= maxSweeps || t.claims[wire.ClaimID(value)] != nil):\n\t\treturn nil\n\tcase c == nil:",
		"case c == nil:\n\t\treturn nil\n\tcase false:", scenario("sweeping"), simulated, searched),
	inTable("sweepAgain is ignored", "sweep", "if !c.sweepAgain {", "if true {", scenario("sweeping"), simulated, searched),
	inTable("a request in doubt is forgotten", "flight", "c.sweepAgain || o.Delivery == wire.Unknown", "c.sweepAgain || false", scenario("sweeping")),
	inTable("a sweep races its own release", "sweep", "cut a minimum hold short.\n\t\tc.sweepAgain = true", "\n\t\tt.send(t.newRelease(forSweep, c), nil)",
		scenario("sweeping"), simulated),
	inTable("a failed release is not repeated", "sweep", "if lastTry || o.Fault == wire.Permanent || c.offers == 0 {", "if lastTry || true {",
		scenario("sweeping"), simulated, searched),

	inTable("a resent release reports a loss", "release", "case o.Held || o.Resent:", "case o.Held:", scenario("releasing")),
	inTable("a late release reports a loss", "release", "if t.now >= w.hold.validUntil {", "if false {", scenario("releasing")),
	inTable("a loss goes unreported", "release", "t.finishLost(w, NotHeld)", "t.finish(w, OK, nil)", scenario("releasing")),

	inTable("a grant needs no replica", "grant", " || t.cfg.WholeLeases:", ":", scenario("replicas")),
	inStore("a whole lease needs no replica", "exchange", "return t.Flags.Has(wire.FullLease) })", "return false })", test{stores, "TestAWholeLeaseWaitsForReplicas"}),
	inStore("a takeover does without the hold's record", "exchange", "return hasToken", "return hasToken && false", migrated("a takeover spares a hold that has a token")),
	inStore("a migrating slot stops exclusive locks", "exchange", "mayDropHelpers && allExclusive(e.request):", "false:", test{"./test/topology", "TestSlotMigration"}),
	inTable("a relay passes another locker's waiter", "relay", " && c.run.inTurn(to)", "", scenario("relay"), simulated, searched),
}
