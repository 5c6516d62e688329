package quorum

import (
	"sync"

	"github.com/weblock/weblock/internal/wire"
)

// subscriptions makes the servers' subscriptions look like one to the locker.
type subscriptions struct {
	// tolerated is how many may be down with no release missed: a holder's
	// majority then includes a server to which this locker is subscribed.
	tolerated int
	warnOnce  sync.Once

	mu   sync.Mutex // guards down, and keeps the reports made from it in order
	down map[int]bool
}

// A serverSink passes on what one server's subscription receives, as far as it is true of the quorum.
type serverSink struct {
	wire.Sink
	all    *subscriptions
	server int
}

func (s serverSink) Message(m wire.Message) {
	if m.Kind != wire.Granted { // one server's grant is no majority
		s.Sink.Message(m)
	}
}

func (s serverSink) MayDropKeys(policy string) {
	s.all.warnOnce.Do(func() { s.Sink.MayDropKeys(policy) })
}

// Listening reports a failure only while a release could go unheard, and a success only while it could not.
func (s serverSink) Listening(err error) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	failed := err != nil
	if failed {
		s.all.down[s.server] = true
	} else {
		delete(s.all.down, s.server)
	}
	if mayMissReleases := len(s.all.down) > s.all.tolerated; mayMissReleases == failed {
		s.Sink.Listening(err)
	}
}
