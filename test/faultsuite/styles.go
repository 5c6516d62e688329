package main

import (
	"slices"
	"time"

	"github.com/weblock/weblock/weblocker"
)

// limit is how many limited holders may be inside at once.
const limit = 2

// A style is one way of using a lock.
type style struct {
	name   string
	weight int
	lanes  []lane // it picks one, unless it takes them all
	via    func(*call) error
	opts   []weblocker.LockOption

	mode         weblocker.Mode // exclusive if empty
	fenced       bool
	extraCallers int           // more callers that ask along with it
	wait         time.Duration // usualWait if 0, and none if negative
	work         time.Duration // at most; a moment if 0
}

const (
	moment = 2 * time.Millisecond
	brief  = 60 * time.Millisecond // a lease that the work often outlasts
)

var (
	plainLanes = []lane{plainLane, otherLane}
	groupLanes = []lane{sharedLane, limitedLane}

	briefLease = []weblocker.LockOption{weblocker.WithTTL(brief)}
	relayed    = []weblocker.LockOption{weblocker.WithRelay(20 * time.Millisecond)}
	renewing   = []weblocker.LockOption{weblocker.WithTTL(2 * brief), weblocker.WithAutoRenew(weblocker.Forever)}
)

var styles = []style{
	{name: "run", weight: 150, lanes: plainLanes},
	{name: "acquire", weight: 40, lanes: plainLanes, via: (*call).acquire},
	{name: "several", weight: 30, lanes: plainLanes, via: (*call).several},
	{name: "re-enter", weight: 20, lanes: plainLanes, via: (*call).reenter},
	{name: "cancel", weight: 20, lanes: []lane{plainLane, otherLane, sharedLane}, via: (*call).cancel},
	{name: "no-wait", weight: 30, lanes: plainLanes, wait: -1},
	{name: "hasty", weight: 20, lanes: []lane{plainLane, otherLane, limitedLane}, wait: 3 * time.Millisecond},
	{name: "barge", weight: 10, lanes: plainLanes, wait: brief, opts: []weblocker.LockOption{weblocker.WithBarging()}},
	{name: "min-hold", weight: 5, lanes: plainLanes, opts: []weblocker.LockOption{weblocker.WithMinHold(10 * time.Millisecond)}},
	{name: "relay", weight: 25, lanes: plainLanes, extraCallers: 3, opts: relayed},
	{name: "relay-overrun", weight: 1, lanes: plainLanes, extraCallers: 2, opts: slices.Concat(relayed, briefLease), work: brief},
	{name: "renew", weight: 2, lanes: plainLanes, opts: renewing, work: 4 * brief},
	{name: "overrun", weight: 2, lanes: plainLanes, opts: briefLease, work: 2 * brief},

	{name: "fenced", weight: 120, lanes: []lane{fencedLane, fencedLane, takeoverLane}, fenced: true},
	{name: "fenced-overrun", weight: 4, lanes: []lane{fencedLane}, fenced: true, opts: briefLease, work: 3 * brief},
	{name: "lend", weight: 15, lanes: []lane{fencedLane, takeoverLane}, fenced: true, via: (*call).lend},
	{name: "park", weight: 15, lanes: []lane{fencedLane, takeoverLane}, fenced: true, via: (*call).park},
	{name: "takeover", weight: 40, lanes: []lane{takeoverLane}, fenced: true, wait: 10 * time.Millisecond, work: 20 * time.Millisecond,
		opts: []weblocker.LockOption{weblocker.WithTakeover()}},

	{name: "read", weight: 100, lanes: []lane{sharedLane}, mode: weblocker.ModeShared, work: 5 * moment},
	{name: "read-renew", weight: 2, lanes: groupLanes, mode: weblocker.ModeShared, opts: renewing, work: 4 * brief},
	{name: "read-overrun", weight: 2, lanes: groupLanes, mode: weblocker.ModeShared, opts: briefLease, work: 2 * brief},
	{name: "limited", weight: 100, lanes: []lane{limitedLane}, mode: weblocker.ModeLimited, work: 5 * moment},
	{name: "limited-renew", weight: 2, lanes: groupLanes, mode: weblocker.ModeLimited, opts: renewing, work: 4 * brief},
	{name: "write", weight: 40, lanes: groupLanes},
}

// stylesOf leaves out what a quorum does not support.
func stylesOf(s shape) []style {
	return slices.DeleteFunc(slices.Clone(styles), func(st style) bool { return s == quorum && (st.fenced || st.mode != "") })
}

func lanesOf(s shape) (used []lane) {
	for _, st := range stylesOf(s) {
		used = append(used, st.lanes...)
	}
	slices.Sort(used)
	return slices.Compact(used)
}

func (st *style) maxWait() time.Duration {
	if st.wait == 0 {
		return usualWait
	}
	return max(st.wait, 0)
}

func (st *style) options() []weblocker.LockOption {
	opts := append(slices.Clone(st.opts), weblocker.WithMaxWait(st.maxWait()))
	switch {
	case st.mode == weblocker.ModeShared:
		return append(opts, weblocker.WithShared())
	case st.mode == weblocker.ModeLimited:
		return append(opts, weblocker.WithLimit(limit))
	case st.fenced:
		return append(opts, weblocker.WithFencing())
	}
	return opts
}
