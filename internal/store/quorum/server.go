package quorum

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// minGrace is the least time that a healthy server gets once the others have answered.
const minGrace = 25 * time.Millisecond

// A server is what the coordinator knows about one server of the quorum.
type server struct {
	silentSince wire.Time     // when the first call since its last answer was sent; 0 if none was
	hungSince   wire.Time     // when it became overdue while a majority answered; 0 if it has answered since
	roundTrip   time.Duration // of its last answer
	strays      strayQueue
}

func (s *server) recordSent(now wire.Time) {
	if s.silentSince == 0 {
		s.silentSince = now
	}
}

func (s *server) recordAnswer(roundTrip time.Duration) {
	s.silentSince, s.hungSince, s.roundTrip = 0, 0, roundTrip
}

// awaitedSince returns since when an answer has been awaited, which is sentAt at the latest.
func (s *server) awaitedSince(sentAt wire.Time) wire.Time {
	if s.silentSince == 0 {
		return sentAt
	}
	return min(s.silentSince, sentAt)
}

// overdueAt is when to stop expecting an answer to a command that the other servers
// took so long to answer. For a hung server that time is long past, so it adds no
// latency. One that is merely far away, or still connecting, is waited for.
func (s *server) overdueAt(sentAt wire.Time, othersTook time.Duration) wire.Time {
	// Another server's slow answer is no reason to expect one from a server that is known to hang.
	if s.hungSince != 0 {
		return s.hungSince
	}
	return s.awaitedSince(sentAt).Add(minGrace + 3*max(s.roundTrip, othersTook))
}
