package weblocker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/weblock/weblock/internal/barenumber"
)

// This file points out durations that were typed as bare numbers. It changes no
// value, since a very short duration may be meant.

// A durationOption is an option or method that takes a duration.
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

// A unitMistake is a duration that looks like a bare number. The zero value is none.
type unitMistake struct {
	option durationOption
	given  time.Duration
}

func (m unitMistake) String() string { return barenumber.Hint(durationOptionNames[m.option], m.given) }

func (opt durationOption) mistake(d time.Duration) unitMistake {
	bare := barenumber.Likely(d)
	switch opt {
	case backoffOption: // a pause of some hundred microseconds is plausible
		bare = bare && d < 100*time.Microsecond
	case ttlOption, minHoldOption, autoRenewOption: // an hour in milliseconds is a valid 3.6 ms
		minutesInMilliseconds := d < 100*time.Millisecond && d%60_000 == 0 && d%(500*time.Microsecond) != 0
		bare = bare || minutesInMilliseconds
	}
	if d <= 0 || !bare {
		return unitMistake{}
	}
	return unitMistake{opt, d}
}

// unitMistakes lists those in the locker's options and in one call's.
func (s *lockerOptions) unitMistakes(o *lockOptions) [12]unitMistake {
	return [...]unitMistake{
		ttlOption.mistake(o.ttl), minHoldOption.mistake(o.minHold), autoRenewOption.mistake(o.maxHold),
		maxWaitOption.mistake(o.maxWait), slowOption.mistake(o.slow), cmp.Or(backoffOption.mistake(o.firstBackoff), backoffOption.mistake(o.maxBackoff)),
		commandTimeoutOption.mistake(s.commandTimeout), ticketTTLOption.mistake(s.ticketTTL), replicaAcksOption.mistake(s.ackTimeout),
		outageLimitOption.mistake(o.outageLimit), relayOption.mistake(o.relaySlack), cmp.Or(foreignTurnsOption.mistake(s.foreignTurns.Every), foreignTurnsOption.mistake(s.foreignTurns.Gap)),
	}
}

// warnOfUnitMistakes logs each mistake in s and o whose option has had no warning yet.
func (s *lockerOptions) warnOfUnitMistakes(o *lockOptions) {
	for _, m := range s.unitMistakes(o) {
		if bit := uint32(1) << m.option; m.given != 0 && s.warnedOfUnits.Or(bit)&bit == 0 {
			s.log.write(context.Background(), slog.LevelWarn, "weblock: "+m.String(), slog.String("option", durationOptionNames[m.option]))
		}
	}
}

// withUnitHint adds the unit mistakes in s and o to an error that they can have caused.
func (s *lockerOptions) withUnitHint(o *lockOptions, err error) error {
	if !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrTimeout) && !errors.Is(err, ErrInvalidOption) {
		return err
	}
	for _, m := range s.unitMistakes(o) {
		err = m.explain(err)
	}
	return err
}

func (m unitMistake) explain(err error) error {
	if m.given == 0 {
		return err
	}
	return fmt.Errorf("%w; %v", err, m)
}
