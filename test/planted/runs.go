package main

// runBugs each take out a rule of RunWithToken, or of the tools that go by who is at work.
var runBugs = []bug{
	inLua("two runs overlap", "hold_join", "#at_work > 0 and count_victims(at_work) == 0", "false", rule("a repeated request starts one run"), compared),
	inLua("a delayed copy starts a run again", "hold_join", "own_entry and participant.attempt <= own_entry.attempt", "false",
		rule("a delayed copy does not start a run again")),
	inLua("a finished hold can be resumed", "hold_join", " or hold_finished then", " then", api("TestAHeartbeatThatOverlapsTheCloseCannotParkAgain")),
	inLua("a finished hold can be parked", "hold_record", "if hold_finished or not participant.parking_id", "if not participant.parking_id",
		api("TestAHeartbeatThatOverlapsTheCloseCannotParkAgain")),
	inLua("a run keeps the first holder's fencing token", "hold_run", "if participant.fence > 0 then", "if false then",
		api("TestAStalledWorkerCannotOverwriteItsRetry")),
	inLua("the next holder's fencing token is below a run's", "hold_leave", "if hold_fence >= now_us and", "if false and",
		rule("fencing tokens rise while the clock stands still")),
	inLua("a dead run leaves no parking", "hold_run", "if run then restart_parking(run, run.ends_at) end", "",
		api("TestAKilledWorkerLeavesTheParkingAndKeepsNothingAfterTheRetry")),
	inLua("a late finish ends the next stage", "hold_leave", " and may_finish_late(own_entry)", "", rule("a late finish spares the next stage")),
	inLua("a revoked run finishes the hold", "hold_run", "      forbid_late_finish(entry)\n", "", rule("a revoked run cannot finish")),
	inLua("a run's takeover evicts a later run", "hold_run", "victims and victims[entry.id]", "victims", api("TestARunTakesOverFromThoseItWaitedForAndKeepsTheHold")),
	inLua("a host's release hits a worker that has just joined", "hold_leave", "victims and not only_victims_work", "false",
		api("TestForceReleaseHostSparesWhatHasChangedSinceItsListing")),
	inTable("a run begins beside its victim", "resume", "t.endEarlierParticipants(w, o)", "_ = w", api("TestARunTakesOverFromThoseItWaitedForAndKeepsTheHold")),
	inTable("a run's success ends the parking that it made", "participant", " && !keepParking && !passedOn", " && !keepParking",
		api("TestHowARunEndsDecidesWhatBecomesOfTheHold")),
	inTable("a hold that is yet to be stored is called ended", "resume", "foundNoHold && e.participant.mayBeEarly", "foundNoHold && false", api("TestAFailedParkCanBeUndone")),
	inTable("a finish that was refused is called a success", "participant", "case finishes && t.now >= w.hold.validUntil:", "case false:",
		api("TestReleaseInARunSaysWhetherRedisHasTheFinish")),
	inDriver("a run that fails finishes its hold", "runwithtoken", "keepParking = !succeeded", "keepParking = false", api("TestHowARunEndsDecidesWhatBecomesOfTheHold")),
}
