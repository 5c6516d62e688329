package redisstore

import (
	"fmt"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
	"github.com/weblock/weblock/internal/wire"
)

// As in format_test.go, a literal here may never change.
const pinnedReports = "lock:web:~n{63935}lock:web:doc:1"

func (p peer) writeReport(text string) {
	p.ours.WriteReport(pinnedKey, text)
	p.ours.Close(p.Context()) // which waits for it
}

func TestFormatOfReports(t *testing.T) {
	withPeer(t, func(p peer) {
		ctx := p.Context()
		p.writeReport("q,1,1")
		p.matches(fmt.Sprint(p.Exists(ctx, pinnedReports).Val()), "0") // beside no lock

		p.Set(ctx, pinnedKey, theirValue, time.Hour)
		now := p.Time(ctx).Val().UnixMilli()
		p.HSet(ctx, pinnedReports, "0b", fmt.Sprint(now+60000, " q,3,4"), "0c", fmt.Sprint(now-6000, " q,9,9"), "novelty", "kept")
		state, err := p.ours.Inspect(ctx, pinnedKey, wire.AnyServer)
		redistest.Must(p, err)
		p.matches(fmt.Sprint(state.HasReports, state.Reports), fmt.Sprintf(`true \[{0b q,3,4 %d 0s}\]`, now+60000))

		p.writeReport("q,2,1")
		p.matches(fmt.Sprint(p.HGetAll(ctx, pinnedReports).Val()), `map\[0a:\d{13} q,2,1 0b:\d{13} q,3,4 novelty:kept\]`)
		if ttl := p.PTTL(ctx, pinnedReports).Val(); ttl <= 0 || ttl > 6*time.Second {
			p.Errorf("the reports have a TTL of %v", ttl)
		}
		p.writeReport("")
		p.matches(fmt.Sprint(p.HGetAll(ctx, pinnedReports).Val()), `map\[0b:.*`)
	})
}

func TestFormatOfTheMarkAndTheSlowThreshold(t *testing.T) {
	s := wire.NewSigner("web-1", 8, wire.MarkID("0123456789abcdef01234567"))
	for slow, field := range map[time.Duration]string{5 * time.Second: "", 0: ":slow=0", 1500 * time.Microsecond: ":slow=2"} {
		value, _ := s.Sign(time.UnixMilli(1), wire.Exclusive, wire.EncodeMeta(map[string]string{"a": "1"}), slow)
		peer{T: t}.matches(value, `locked:host=web-1:pid=8:random=0123456789abcdef01000002:time=1:count=\d:meta=a=1`+field)
		if sig, _ := wire.ParseValue(wire.AttemptValue(value, 1)); sig.Slow != slow.Round(time.Millisecond) || !wire.WritesReports(sig.LockerID) {
			t.Errorf("%s gave %+v", value, sig)
		}
	}
}
