package hotkeys

import (
	"fmt"
	"testing"
	"time"
)

func TestAHotKeyStandsOutOfAFlood(t *testing.T) {
	var r Ranking
	var a Alarms
	hot, start := Key{"doc", "hot"}, time.Unix(0, 0)
	warned := 0
	for i := range 20_000 {
		key, now := Key{"doc", fmt.Sprint(i)}, time.Duration(i)*time.Millisecond
		if i%50 == 0 {
			key = hot
		}
		r.Add(now, Tally{key, 1, 1, time.Second})
		if a.Refused(start.Add(now), key, 0, "") {
			warnings, _ := a.Due(start.Add(now))
			warned += len(warnings)
		}
	}
	if top := r.Top(20*time.Second, 3); top[0] != (Tally{hot, 400, 400, 400 * time.Second}) || warned != 2 {
		t.Errorf("got %+v, and %d warnings", top, warned)
	}
	if len(r.minutes[0].tallies) > maxKeys || len(a.keys) > maxKeys {
		t.Errorf("%d tallies and %d alarms are kept", len(r.minutes[0].tallies), len(a.keys))
	}
}

func TestWarningsOfManyKeysAreBounded(t *testing.T) {
	var a Alarms
	now := time.Unix(0, 0)
	for key := range 100 {
		for range hotAfter + key {
			a.Refused(now, Key{"doc", fmt.Sprint(key)}, 0, "")
		}
	}
	if warnings, owed := a.Due(now); len(warnings) != maxWarnings || warnings[0].ID != "99" || !owed {
		t.Errorf("got %+v, %v", warnings, owed)
	}
	if warnings, _ := a.Due(now.Add(warnEvery - 1)); len(warnings) > 0 {
		t.Errorf("got %+v too soon", warnings)
	}
	if _, owed := a.Due(now.Add(coolAfter)); owed {
		t.Error("warnings are owed for ever")
	}
}
