package localstore

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// Note implements wire.Store. Reports need no expiry here, because their one writer removes them.
func (s *Store) Note(key, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if text == "" {
		delete(s.reports, key)
	} else {
		s.reports[key] = wire.Note{LockerID: s.cfg.LockerID, Text: text, Written: s.millis()}
	}
}

func (s *Store) millis() int64 { return time.Duration(s.cfg.Now()).Milliseconds() }

func (s *Store) reportsLocked(key string) []wire.Note {
	n, ok := s.reports[key]
	if !ok {
		return nil
	}
	n.Age = wire.Milliseconds(s.millis() - n.Written)
	return []wire.Note{n}
}
