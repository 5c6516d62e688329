package weblocker

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/weblock/weblock/internal/contention"
	"github.com/weblock/weblock/internal/dispatch"
	"github.com/weblock/weblock/internal/locktable"
	"github.com/weblock/weblock/internal/store/redis/redisurl"
	"github.com/weblock/weblock/internal/wire"
)

// How this package is put together.
//
// A call for a lock has three parts, which follow each other:
//
//   - The request is what the caller asked for (request.go). What is sent to the store is a wire.Request.
//   - The wait is its time in the lock table's queue, asleep on its own channel (queue.go).
//   - The hold is its lease, and the Locks that rest on it (hold.go, lock.go).
//
// They give inputs to the driver (driver.go), which runs the lock table and sends its requests to
// the store. The table makes every decision; package locktable explains it with an example. The
// store's replies come back to the driver through the sink (sink.go), and the table's effects
// reach the wait and the hold through their apply methods. What happens to a call goes to
// metrics, logs and observers through its reporter (reporter.go).
//
// Mutexes are taken in this order: hold.renewalMu, driver.mu, hold.mu, and then those inside
// the mailbox, the dispatcher and the contention monitor. None is held while user code runs,
// except for the methods of a context.

// A core is the parts of a locker. It shares them with the lockers that With derives from it.
type core struct {
	options *lockerOptions
	clock   clock
	signer  *wire.Signer
	store   wire.Store
	clients *redisurl.Set // nil unless Open made them

	driver        *driver
	sink          *sink
	reporting     *reporting
	backgroundLog *backgroundLog
	monitor       *contention.Monitor
	operator      *operator

	closed             atomic.Bool
	backgroundReleases atomic.Int32 // that are unanswered
	contendedKeys      contendedKeys
}

// newCore makes the parts that need no store. start makes the rest.
func newCore(b backend, opts []Option) (*core, error) {
	s, err := newLockerOptions(b, opts)
	if err != nil {
		return nil, err
	}
	var random [12]byte
	_, _ = rand.Read(random[:]) // never fails
	lockerID := hex.EncodeToString(random[:])
	if b != onQuorum {
		lockerID = wire.MarkID(lockerID)
	}
	c := &core{options: s, clock: newClock(), signer: wire.NewSigner(s.identity, os.Getpid(), lockerID), backgroundLog: newBackgroundLog(s.log)}
	c.driver = newDriver(c.clock, locktable.Config{
		CommandTimeout: s.commandTimeout, TicketTTL: s.ticketTTL, MaxWaiters: s.maxWaiters, MaxTotalWaiters: s.maxTotalWaiters,
		RequireFullLease: s.acks > 0, Unordered: b == onQuorum, Seed: binary.LittleEndian.Uint64(random[:]),
	})
	c.reporting, err = newReporting(s, c.clock)
	return c, err
}

func (c *core) start(newStore func(wire.StoreConfig) wire.Store) {
	s, lockerID := c.options, c.signer.ID()
	c.sink = &sink{driver: c.driver, log: c.backgroundLog, metrics: c.reporting.metrics}
	c.store = newStore(wire.StoreConfig{
		Prefix: s.prefix, LockerID: lockerID, CommandTimeout: s.commandTimeout,
		Acks: s.acks, AckTimeout: s.ackTimeout, ForeignTurns: s.foreignTurns, Now: c.clock.now, Sink: c.sink,
	})
	c.driver.store = c.store
	c.operator = &operator{options: s, lockerID: lockerID, store: c.store, driver: c.driver, reporting: c.reporting}

	monitoring := contention.Config{Locker: &monitored{c.driver, c.backgroundLog}, LockerID: lockerID, Now: c.clock.now}
	if s.backend != onQuorum {
		monitoring.Store = c.store
	}
	c.monitor = contention.New(monitoring)

	s.prepare(&s.defaults)
	if s.prefix == "" && s.keyFunc == nil && s.backend != inMemory {
		c.backgroundLog.write(slog.LevelWarn, "weblock: the key prefix is empty, so any key NAMESPACE:ID of the application counts as a lock, "+
			"and a forced release or a takeover deletes it; set WithKeyPrefix")
	}
	c.store.Listen()
}

func (c *core) close(ctx context.Context) error {
	if c.clients != nil {
		defer c.clients.Close()
	}
	c.closed.Store(true)
	c.sink.close()
	c.driver.step(locktable.Close{})
	err := c.driver.awaitIdle(ctx)
	if err != nil {
		c.driver.step(locktable.Abort{})
	}
	c.monitor.Stop()
	c.store.Close(ctx)
	c.awaitReports(ctx)
	if err != nil {
		return fmt.Errorf("weblock: closed with work still under way: %w", err)
	}
	// A request that arrived late may have left something to clean up. No holder is
	// left, so running out of time for that is no failure.
	_ = c.driver.awaitIdle(ctx)
	return nil
}

// awaitReports keeps a program that exits after Close from losing a warning or an event, such as
// those of a background release. The limit is for a log handler or an observer that is stuck, or
// that has itself called Close and so waits for its own end.
func (c *core) awaitReports(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, c.options.commandTimeout)
	defer cancel()
	for _, d := range []*dispatch.Dispatcher{c.reporting.dispatcher, c.backgroundLog.dispatcher} {
		select {
		case <-d.Idle():
		case <-ctx.Done():
		}
	}
}
