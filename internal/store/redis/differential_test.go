package redisstore

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weblock/weblock/internal/store/memory/memstore"
	"github.com/weblock/weblock/internal/wire"
)

var seeds = flag.Uint64("seeds", 30, "how many histories TestScriptsMatchTheModel runs under each ACL")

const stepsInAHistory = 150

// TestScriptsMatchTheModel gives the same random history to the scripts and to
// memstore. After each step their outcomes, messages and keys must be equal, to the millisecond.
func TestScriptsMatchTheModel(t *testing.T) {
	for i, acl := range []string{"+hget", "-hget"} {
		t.Run(acl, func(t *testing.T) {
			pr := &pair{T: t, scripts: newScriptStore(t, acl), model: new(modelStore), reached: make(map[string]int)}
			for n := range *seeds {
				pr.run(2*n + uint64(i))
			}
			t.Log(pr.reached)
			for _, name := range mustReach {
				if pr.reached[name] == 0 {
					t.Errorf("no history reached: %s", name)
				}
			}
			refusals, err := pr.scripts.admin.ACLLog(t.Context(), 1).Result()
			if err != nil || (len(refusals) > 0) != (acl == "-hget") {
				t.Errorf("the ACL refused %+v: %v", refusals, err)
			}
		})
	}
}

// A pair is the two stores, which must stay the same.
type pair struct {
	*testing.T
	scripts *scriptStore
	model   *modelStore
	reached map[string]int

	seed    uint64
	history []string // what has been done since the seed began
	before  string   // the keys before the last step
}

func (pr *pair) run(seed uint64) {
	pr.seed, pr.history = seed, nil
	pr.both("reset", testStore.reset)
	h := newHistory(seed, pr)
	for range stepsInAHistory {
		h.step()
	}
}

// both does the same to each store, and compares their keys.
func (pr *pair) both(what string, do func(testStore)) {
	pr.history = append(pr.history, what)
	pr.before = dumpAll(pr.model)
	do(pr.scripts)
	do(pr.model)
	pr.same("keys", dumpAll(pr.scripts), dumpAll(pr.model))
}

func dumpAll(s testStore) (text string) {
	for _, key := range historyKeys {
		text += key + ":\n" + s.dump(key)
	}
	return text
}

func (pr *pair) same(what, scripts, model string) {
	if scripts != model {
		pr.Fatalf("seed %d, step %d, at %d µs: the %s differ. The last steps:\n%s\n\nbefore the last:\n%s\nscripts:\n%s\nmodel:\n%s",
			pr.seed, len(pr.history), pr.model.now, what, strings.Join(pr.history[max(len(pr.history)-4, 0):], "\n"), pr.before, scripts, model)
	}
}

func (pr *pair) inspect(key string) {
	show := func(s testStore) string {
		state := s.inspect(key)
		slices.SortFunc(state.Waiters, func(a, b wire.Entry) int { return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Value, b.Value)) })
		return fmt.Sprint(state.Holders, state.Waiters)
	}
	pr.same("inspections", show(pr.scripts), show(pr.model))
}

func (pr *pair) apply(from locker, requests ...*wire.Request) {
	what := fmt.Sprintf("locker %s with turns %v", from.id, from.turns)
	for _, r := range requests {
		what += fmt.Sprintf("\n  %+v", *r)
	}
	outcomes, posts := make(map[testStore][]wire.Outcome), make(map[testStore][]memstore.Post)
	pr.both(what, func(s testStore) { outcomes[s], posts[s] = s.apply(from, requests...) })
	pr.same("messages", showPosts(posts[pr.scripts]), showPosts(posts[pr.model]))
	for i, got := range outcomes[pr.scripts] {
		want := outcomes[pr.model][i]
		if got.Request.Verb == wire.Release {
			want = lessKnown(want, got, !pr.scripts.longPath && got.Request.Participant == nil)
		}
		if want.WaitingLockers > 0 { // the scripts count every field of the queue, dead tickets and the last fence too
			want.WaitingLockers = max(want.WaitingLockers, got.WaitingLockers)
		}
		pr.same("states of the hold", fmt.Sprintf("%+v", got.HoldState), fmt.Sprintf("%+v", want.HoldState))
		want.HoldState = got.HoldState
		pr.same("outcomes", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
		pr.recordReached(got, posts[pr.model], len(requests) > 1)
	}
}

// lessKnown takes from the model's outcome of a release the two hints that the scripts may leave out.
func lessKnown(model, scripts wire.Outcome, shortcut bool) wire.Outcome {
	// Only the shortcut that passes the lock within a locker says that nobody else is queued.
	passed := shortcut && len(scripts.Grants) > 0
	model.QueueChecked = model.QueueChecked && passed
	if passed { // and it gives no time for a poll, since nobody is left to poll
		model.RetryAfter = 0
	}
	return model
}

// sortPosts keeps the order only of one key's messages to one locker. No other order can be relied on.
func sortPosts(posts []memstore.Post) {
	slices.SortStableFunc(posts, func(a, b memstore.Post) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Channel, b.Channel))
	})
}

func showPosts(posts []memstore.Post) (text string) {
	sortPosts(posts)
	for _, post := range posts {
		text += post.Channel + " " + post.String() + "\n"
	}
	return text
}

// mustReach keeps the histories honest: a change that stops them reaching one of these fails the test.
var mustReach = []string{
	"shortcut: freed", "shortcut: passed within a locker", "shortcut: granted by message", "shortcut: granted by message, and enqueued",
	"merged release: held", "merged release: not held", "merged release: somebody queued",
	"release keep: held", "release withdraw: held", "release replace: held", "release replace: not held",
	"evict keep: held", "evict keep: not held", "takeover keep: held", "takeover keep: not held",
	"extend keep: held", "extend keep: not held", "relay update keep: held", "relay update keep: not held", "probe keep: not held",
	"member extended", "another locker's wait reported", "minimum hold begun", "gap begun", "superseded request", "fencing token given", "foreign holder",
	"grant in reply: shared", "grant in reply: exclusive", "grant in reply: limited", "several grants in reply", "barger granted",
	"resume keep: held", "resume keep: not held", "participant left", "hold parked",
	"run keep: held", "run keep: not held", "run must wait", "run took over", "hold finished", "holder described", "message: revoked",
	"placeholder stored", "message: grant", "message: evicted", "message: changed",
}

func (pr *pair) recordReached(o wire.Outcome, posts []memstore.Post, merged bool) {
	r := o.Request
	record := func(name string, ok bool) {
		if ok {
			pr.reached[name]++
		}
	}
	held := map[bool]string{true: "held", false: "not held"}[o.Held]
	record(fmt.Sprintf("%v %v: %s", r.Verb, r.TicketAction, held), true)
	record("merged release: "+held, merged)
	record("merged release: somebody queued", merged && len(posts) > 0)
	if r.Verb == wire.Release && r.Participant == nil && !merged && !pr.scripts.longPath {
		record("shortcut: freed", len(posts) == 0 && len(o.Grants) == 0)
		record("shortcut: passed within a locker", len(o.Grants) > 0)
		record("shortcut: granted by message", len(posts) > 0 && o.Enqueued == "")
		record("shortcut: granted by message, and enqueued", o.Enqueued != "")
	}
	record("member extended", r.Verb == wire.Extend && r.Mode != wire.Exclusive && o.Held)
	record("participant left", r.Participant != nil && r.Verb == wire.Release && o.Held)
	record("hold parked", r.Participant != nil && r.Participant.Parking != "" && o.Held)
	record("run must wait", o.Busy)
	record("run took over", o.TookOver)
	record("hold finished", o.Finished)
	record("holder described", r.Verb == wire.Acquire && o.HoldState != nil)
	record("another locker's wait reported", o.OldestOtherWait > 0)
	record("minimum hold begun", r.MinHold > 0 && o.Held)
	record("foreign holder", o.Holder == foreignValue)
	record("placeholder stored", strings.Contains(pr.before, " p locked:"))
	record("several grants in reply", len(o.Grants) > 1)
	if len(r.Candidates) > 0 {
		first := r.Candidates[0]
		record("superseded request", r.TicketAction == wire.ReplaceTicket && first.Flags == 0 && o.Enqueued == "" && len(o.Grants) == 0)
		if len(o.Grants) > 0 && o.Grants[0].Value == first.Value {
			record("grant in reply: "+[...]string{"shared", "exclusive", "limited"}[min(first.Mode, 2)], true)
			record("barger granted", first.Flags.Has(wire.Barging))
			record("fencing token given", o.Grants[0].Fence != 0)
		}
	}
	for _, post := range posts {
		record("message: "+string(post.Kind), true)
		record("gap begun", post.Kind == wire.Changed && r.MinHold == 0)
	}
}
