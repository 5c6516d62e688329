package weblocker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weblock/weblock/internal/barenumber"
)

// This file points out durations that were typed as bare numbers. It changes no
// value, since a very short duration may be meant.

// A durationOption is a place where a duration is given.
type durationOption uint8

const (
	ttlOption durationOption = iota
	minHoldOption
	autoRenewOption
	maxWaitOption
	slowOption
	backoffOption
	commandTimeoutOption
	ticketTTLOption
	replicaAcksOption
	outageLimitOption
	relayOption
	foreignTurnsOption
	extension
	parking
)

var durationOptionNames = [...]string{
	"WithTTL", "WithMinHold", "WithAutoRenew", "WithMaxWait", "WithSlowThreshold", "WithBackoff",
	"WithCommandTimeout", "WithTicketTTL", "WithReplicaAcks", "WithOutageLimit", "WithRelay", "WithForeignTurns", "Extend", "Park",
}

// A unitMistake is a duration that looks like a bare number. The zero slip is none.
type unitMistake struct {
	option durationOption
	given  time.Duration
}

func (s unitMistake) String() string { return barenumber.Hint(durationOptionNames[s.option], s.given) }

func (o durationOption) mistake(d time.Duration) unitMistake {
	bare := barenumber.Likely(d)
	switch o {
	case backoffOption: // a pause of some hundred microseconds is plausible
		bare = bare && d < 100*time.Microsecond
	case ttlOption, minHoldOption, autoRenewOption: // an hour in milliseconds is a valid 3.6 ms
		bare = bare || d < 100*time.Millisecond && d%60_000 == 0 && d%(500*time.Microsecond) != 0
	}
	if d <= 0 || !bare {
		return unitMistake{}
	}
	return unitMistake{o, d}
}

// unitMistakes lists those of the locker's settings and of one call's terms.
func (s *lockerOptions) unitMistakes(t *lockOptions) [12]unitMistake {
	return [...]unitMistake{
		ttlOption.mistake(t.ttl), minHoldOption.mistake(t.minHold), autoRenewOption.mistake(t.maxHold),
		maxWaitOption.mistake(t.maxWait), slowOption.mistake(t.slow), cmp.Or(backoffOption.mistake(t.firstBackoff), backoffOption.mistake(t.maxBackoff)),
		commandTimeoutOption.mistake(s.commandTimeout), ticketTTLOption.mistake(s.ticketTTL), replicaAcksOption.mistake(s.ackTimeout),
		outageLimitOption.mistake(t.outageLimit), relayOption.mistake(t.relaySlack), cmp.Or(foreignTurnsOption.mistake(s.foreignTurns.Every), foreignTurnsOption.mistake(s.foreignTurns.Gap)),
	}
}

// unitWarnings has a bit for each option that a locker has warned of.
type unitWarnings struct{ given atomic.Uint32 }

// warn logs each slip whose option has had no warning yet.
func (w *unitWarnings) warn(s *lockerOptions, t *lockOptions) {
	for _, slip := range s.unitMistakes(t) {
		if bit := uint32(1) << slip.option; slip.given != 0 && w.given.Or(bit)&bit == 0 {
			s.log(context.Background(), slog.LevelWarn, "weblock: "+slip.String(), slog.String("option", durationOptionNames[slip.option]))
		}
	}
}

// withUnitHint adds the slips in s and t to an error that they can have caused.
func (s *lockerOptions) withUnitHint(t *lockOptions, err error) error {
	if !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrTimeout) && !errors.Is(err, ErrInvalidOption) {
		return err
	}
	for _, slip := range s.unitMistakes(t) {
		err = slip.explain(err)
	}
	return err
}

func (s unitMistake) explain(err error) error {
	if s.given == 0 {
		return err
	}
	return fmt.Errorf("%w; %v", err, s)
}
