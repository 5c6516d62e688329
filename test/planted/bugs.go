package main

import (
	"path"
	"slices"
	"strings"
)

func allBugs() []bug {
	return slices.Concat(scriptBugs, modelBugs, quorumBugs, clientBugs, driverBugs, runBugs)
}

const (
	stores     = "./internal/store/redis"
	simulation = "./test/simulation/deterministic"
)

// The random simulation must catch a bug that breaks exclusion, order or progress.
// So must the exhaustive search, for those that name it.
var (
	simulated = test{simulation, "TestSimulation"}
	searched  = test{simulation, "TestEveryOrderOfSmallCases"}
	compared  = test{stores, "TestScriptsMatchTheModel"}
)

func rule(name string) test {
	return test{stores, "TestRulesOfTheScripts/" + strings.ReplaceAll(name, " ", "_")}
}

func modelRule(name string) test {
	return test{stores, "TestRulesOfTheModel/" + strings.ReplaceAll(name, " ", "_")}
}

func migrated(name string) test {
	return test{"./test/topology", "TestSlotMigration/" + strings.ReplaceAll(name, " ", "_")}
}

func scenario(name string) test { return test{"./internal/locktable", "TestScenarios/" + name} }

func inLua(name, file, old, edited string, caughtBy ...test) bug {
	return bug{"lua: " + name, "internal/store/redis/lua/" + file + ".lua", old, edited, caughtBy}
}

func inGo(pkg string) func(name, file, old, edited string, caughtBy ...test) bug {
	return func(name, file, old, edited string, caughtBy ...test) bug {
		return bug{path.Base(pkg) + ": " + name, "internal/" + pkg + "/" + file + ".go", old, edited, caughtBy}
	}
}

var inModel, inTable, inWire, inStore = inGo("store/memory/memstore"), inGo("locktable"), inGo("wire"), inGo("store/redis")
