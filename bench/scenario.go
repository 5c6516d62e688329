package main

import "time"

// load is what the workers do. Each caller takes its lock, works, releases it and
// asks again at once.
type load struct {
	Processes int
	Callers   int  // in each process
	OwnKeys   bool // each caller or request has a key to itself; otherwise callers share one, and requests choose by popularity
	Work      time.Duration
	Arrivals  int // if set, requests come at this rate a second instead, and Callers only sizes the pool
}

// keys returns how many keys the load uses.
func (l load) keys() int {
	if l.Arrivals > 0 {
		return webKeys
	}
	if l.OwnKeys {
		return l.Processes * l.Callers
	}
	return 1
}

// warmUp is the unmeasured time in which callers arrive and queues fill. With free keys it
// also lasts until weblock has measured the round trip and opened its connections.
func (l load) warmUp() time.Duration {
	if l.measuresAddedTime() {
		return 5 * arrivals
	}
	return 2 * arrivals
}

// contended reports whether callers wait for each other.
func (l load) contended() bool { return l.keys() < l.Processes*l.Callers }

// scenario is a load, and the way to Redis.
type scenario struct {
	name, title string
	load
	roundTrip time.Duration // 0 is plain loopback
}

var (
	hotWithWork = load{Processes: 1, Callers: 64, Work: time.Millisecond}
	fleet       = load{Processes: 4, Callers: 16, Work: time.Millisecond}
)

var scenarios = []scenario{
	freeNear,
	freeFar,
	{name: "single", title: "One caller", load: load{Processes: 1, Callers: 1}},
	{name: "spread", title: "256 callers, each on its own key", load: load{Processes: 1, Callers: 256, OwnKeys: true}},
	{name: "hot", title: "64 callers, one key, one process, no work", load: load{Processes: 1, Callers: 64}},
	{name: "hot-1ms", title: "64 callers, one key, one process, 1 ms of work, 1 ms round trip", load: hotWithWork, roundTrip: time.Millisecond},
	{name: "fleet", title: "4 × 16 callers, one key, 1 ms of work", load: fleet},
	{name: "fleet-1ms", title: "4 × 16 callers, one key, 1 ms of work, 1 ms round trip", load: fleet, roundTrip: time.Millisecond},
	web,
}
