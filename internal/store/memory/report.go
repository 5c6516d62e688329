package memory

import (
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// WriteReport implements wire.Store. Reports need no expiry here, because their one writer removes them.
func (s *Store) WriteReport(key, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if text == "" {
		delete(s.reports, key)
	} else {
		s.reports[key] = wire.Report{LockerID: s.cfg.LockerID, Text: text, Written: s.millis()}
	}
}

func (s *Store) millis() int64 { return time.Duration(s.cfg.Now()).Milliseconds() }

func (s *Store) reportsLocked(key string) []wire.Report {
	n, ok := s.reports[key]
	if !ok {
		return nil
	}
	n.Age = wire.Milliseconds(s.millis() - n.Written)
	return []wire.Report{n}
}
