package main

import "time"

// load is what the workers do. Each caller takes its lock, works, releases it and
// asks again at once.
type load struct {
	Processes int
	Callers   int  // in each process
	OwnKeys   bool // each caller has a key to itself; otherwise all share one
	Work      time.Duration
}

// keys returns how many keys the load uses.
func (l load) keys() int {
	if l.OwnKeys {
		return l.Processes * l.Callers
	}
	return 1
}

// scenario is a load, and what weblock should achieve under it against the best library.
type scenario struct {
	name, title string
	load
	roundTrip  time.Duration // to Redis; 0 is plain loopback
	rateTarget float64       // times the rate
	waitTarget float64       // times shorter a worst wait; 0 is no target
}

var fleet = load{Processes: 4, Callers: 16, Work: time.Millisecond}

var scenarios = []scenario{
	{name: "single", title: "One caller", load: load{Processes: 1, Callers: 1}, rateTarget: 0.9},
	{name: "spread", title: "256 callers, each on its own key", load: load{Processes: 1, Callers: 256, OwnKeys: true}, rateTarget: 2},
	{name: "hot", title: "64 callers, one key, one process, no work", load: load{Processes: 1, Callers: 64}, rateTarget: 2, waitTarget: 30},
	{name: "fleet", title: "4 × 16 callers, one key, 1 ms of work", load: fleet, rateTarget: 1, waitTarget: 8},
	{
		name: "fleet-1ms", title: "4 × 16 callers, one key, 1 ms of work, 1 ms round trip",
		load: fleet, roundTrip: time.Millisecond, rateTarget: 1.4, waitTarget: 8,
	},
}
