package main

var inQuorum = inGo("store/quorum")

func quorumTest(name string) test { return test{"./internal/store/quorum", name} }

// quorumBugs each take out one of the rules in the opening comment of the quorum's package.
var quorumBugs = []bug{
	inQuorum("a minority confirms a renewal", "extend", "c.report(r, c.unconfirmed(t))", "c.report(r, wire.Outcome{Held: t.yes > 0})",
		quorumTest("TestRenewalThatOnlyAMinorityConfirmsFails"), quorumTest("TestSimulation")),
	inQuorum("a caller's attempts overlap", "acquire", "a.deferred = append(a.deferred, r)", "c.startAttempt(r)",
		quorumTest("TestOverlappingRequestsShareOneWin"), quorumTest("TestSimulation")),
	inQuorum("a caller that has won starts another attempt", "acquire", "c.confirmWin(a, r)", "c.startAttempt(r)", quorumTest("TestSimulation")),
	inQuorum("a release is forgotten before the table has its outcome", "release", "c.reportThen(r, o, func() { c.forget(a) })", "c.forget(a)\n\t\t\tc.report(r, o)",
		quorumTest("TestRequestThatItsReleaseOvertookWinsNothing")),
	inQuorum("a vote that was cut off is undone only once", "undo", "case s.mayLandLate && !c.closed:", "case false:",
		quorumTest("TestVoteThatLandsAfterTheReleaseIsUndone"), quorumTest("TestSimulation")),
	inQuorum("a vote is filled in without a majority", "repair", "a.repairs++", "a.repairs++\n\t\tc.fillMissingVotes(a)",
		quorumTest("TestLostLockIsNotFilledBackToAMajority")),
}
