package main

func inDriver(name, file, old, edited string, caughtBy ...test) bug {
	return bug{"weblocker: " + name, "weblocker/" + file + ".go", old, edited, caughtBy}
}

func api(name string) test { return test{"./weblocker", name} }

// driverBugs each take out a rule of the driver, or one of the table that only the API shows.
var driverBugs = []bug{
	inDriver("several keys start though an earlier one was lost", "multikey", "case err == nil && lost < 0:", "case err == nil:",
		api("TestSeveralKeysDoNotStartIfAnEarlierOneWasLostWhileTheLastWasTaken")),
	inDriver("the lease is not checked after the observers", "hold", "\tcase !intact:\n", "\tcase false:\n",
		api("TestObserverThatOutlastsTheLeaseSendsTheCallBackToTheQueue")),
	inTable("a hung call keeps its earlier keys", "lease", "if parent.queued > 0 {", "if true {", api("TestLockLapsesWhileUserCodeHangsBeforeTheWork")),
	inTable("a relay passes on a long lease", "relay", " && chain.longestTTL <= opts.TTL", "", api("TestRelayPassesOnNoLeaseLongerThanTheSuccessorsTTL")),
	inTable("a call waits while it holds a later key", "pipeline", "if !w.pipelineContinues() {", "if true {", api("TestLaterKeysAreFreedWhileAnObserverHangs")),
	inTable("a background release refuses its own process", "background", "&& !bothReaders", "&& !bothReaders && false",
		api("TestBackgroundReleaseRefusesNoLaterCallerInItsProcess")),
	inTable("a refusal from before a background release ended counts", "background", "return sentAt <= w.lastSentBeforeRelease ||", "return false ||",
		api("TestBackgroundReleaseRefusesNoCallerBehindAnotherWaiter")),
	inTable("a reservation's unanswered attempt is forgotten", "background", "t.addBackgroundRelease(e, attempt)", "t.addBackgroundRelease(e, nil)",
		api("TestUnansweredReservationRefusesNoLaterCaller")),
}
