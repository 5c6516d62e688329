package batch

import (
	"cmp"
	"time"

	"github.com/redis/go-redis/v9"
)

// How many batches a lane should have in flight depends on how far away Redis is.
// Nearby, the cost is system calls, so a few large batches get the most done. Far
// away, the cost is waiting: a call that finds every batch in flight loses part of
// a round trip. So the limit grows with the time that the network takes.
const (
	minBatchesInFlight = 2
	maxBatchesInFlight = 16
	// networkTimePerBatch of each round trip allows one batch.
	networkTimePerBatch = 80 * time.Microsecond

	// roundTripWindow is how long the shortest round trip counts, so that the limit follows a failover.
	roundTripWindow = 250 * time.Millisecond
	// workPerCall is about what a call costs this process and Redis together.
	workPerCall = 10 * time.Microsecond
)

// A roundTrip is one measurement, of a batch that was answered.
type roundTrip struct {
	took  time.Duration
	ended time.Time
	calls int64 // that the transport had unfinished when the batch left
}

// networkTime leaves out the part of the round trip that load can explain.
//
// On a saturated nearby server every round trip is long, even the shortest. If that
// passed for distance, the lane would send more and smaller batches, and get less done.
func (r roundTrip) networkTime() time.Duration {
	return max(r.took-time.Duration(r.calls)*workPerCall, 0)
}

// A batchLimit works out how many batches a lane may have in flight.
type batchLimit struct {
	most        int           // that the client's pool has room for
	networkTime time.Duration // 0 until the first window has ended

	windowEnd time.Time
	shortest  roundTrip // in this window
}

func (b *batchLimit) current() int {
	return max(min(int(b.networkTime/networkTimePerBatch), b.most), minBatchesInFlight)
}

// record lowers the limit at once, but raises it only when a whole window has shown nothing shorter.
func (b *batchLimit) record(r roundTrip) {
	switch {
	case !r.ended.Before(b.windowEnd):
		b.networkTime = b.shortest.networkTime()
		b.windowEnd, b.shortest = r.ended.Add(roundTripWindow), r
	case r.took < b.shortest.took:
		b.shortest = r
	}
	b.networkTime = min(b.networkTime, r.took)
}

// poolShare is how many batches one lane may have in flight through client. The
// lanes for acquiring and for releasing split the pool, but for a few connections
// that are left to polls and the application.
func poolShare(client redis.UniversalClient) int {
	const spareConnections = 2
	connections := 10 // go-redis's smallest default, for a wrapper that hides its options
	if c, ok := client.(interface{ Options() *redis.Options }); ok {
		o := c.Options()
		connections = cmp.Or(max(o.PipelinePoolSize, 0), o.PoolSize)
		// Beyond such a cap go-redis fails a command instead of letting it wait, so half is left free.
		if o.MaxActiveConns > 0 && o.MaxActiveConns < connections {
			connections = o.MaxActiveConns / 2
		}
	}
	return min((connections-spareConnections)/2, maxBatchesInFlight)
}
