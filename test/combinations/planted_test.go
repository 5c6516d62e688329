package combinations

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A bug rewrites the lockers' traffic so that they act as a faulty locker would.
type bug struct {
	// message returns the payload to deliver, or "" for none, and how late.
	message func(payload string) (string, time.Duration)
	request func(args []string)
}

// Where a grant has its numbers.
const (
	fieldStamp = 1
	fieldFence = 3
)

func addToGrant(payload string, field int, amount int64) string {
	fields := strings.Split(payload, " ")
	if fields[0] == "grant" && fields[field] != "0" {
		n, _ := strconv.ParseInt(fields[field], 10, 64)
		fields[field] = strconv.FormatInt(n+amount, 10)
	}
	return strings.Join(fields, " ")
}

// lateGrant delays a grant, and dates it from its arrival.
func lateGrant(payload string) (string, time.Duration) {
	const delay = 150 * ms
	return addToGrant(payload, fieldStamp, int64(delay)), delay
}

func staleFence(payload string) (string, time.Duration) {
	return addToGrant(payload, fieldFence, -time.Second.Microseconds()), 0
}

func lostWakeUp(payload string) (string, time.Duration) {
	if strings.HasPrefix(payload, "grant") {
		return "", 0
	}
	return payload, 0
}

// Where the script that changes a lock has its arguments, when it is given three keys.
const (
	argKeyCount = 2
	argSubject  = 6
	argWaited   = 14 // of the first waiter
)

func forgottenWait(args []string) {
	if len(args) > argWaited && args[argKeyCount] == "3" {
		args[argWaited] = "0"
	}
}

// forgottenRelease names a value that nobody has, in a release with no successor.
func forgottenRelease(args []string) {
	if len(args) == argSubject+1 && args[argKeyCount] == "3" {
		args[argSubject] = "nobody"
	}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	server := startRedis(t)
	for _, planted := range []struct {
		name string
		bug  bug
		rule string
	}{
		{"late grant taken for a fresh one", bug{message: lateGrant}, "backed lease"},
		{"fence from a slow clock", bug{message: staleFence}, "fencing"},
		{"lost wake-up", bug{message: lostWakeUp}, "progress"},
		{"place that forgets the local wait", bug{request: forgottenWait}, "order"},
		{"release that frees nothing", bug{request: forgottenRelease}, "accounted key"},
		{"false loss", bug{request: forgottenRelease}, "results"},
	} {
		t.Run(planted.name, func(t *testing.T) {
			const seeds = 1000
			for seed := uint64(1); seed <= seeds; seed++ {
				found := judge(run(t, server, newPlan(seed, onRedis, fencing), planted.bug))
				if i := slices.IndexFunc(found, func(v violation) bool { return v.rule == planted.rule }); i >= 0 {
					t.Logf("seed %d: %s", seed, found[i].text)
					return
				}
			}
			t.Errorf("no seed up to %d breaks the rule %q", seeds, planted.rule)
		})
	}
}

func TestALockerThatIsLeftOpenIsCaught(t *testing.T) {
	w := newWorld(startRedis(t), planOfOneCall(), bug{})
	synctest.Test(t, func(t *testing.T) {
		w.start = time.Now()
		if err := w.startLockers(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(firstCall)
		if len(libraryGoroutines()) == 0 {
			t.Error("the goroutines of an open locker were not seen")
		}
		if w.shutDown(); len(w.leftovers) > 0 {
			t.Error(w.leftovers)
		}
	})
}
