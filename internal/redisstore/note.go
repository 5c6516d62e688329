package redisstore

import (
	"github.com/weblock/weblock/internal/batch"
	"github.com/weblock/weblock/internal/wire"
)

// Note implements wire.Store.
func (s *Server) Note(key, text string) {
	notes := wire.NotesKey(s.cfg.Prefix, key)
	c := batch.NewScriptCall(reportScript, key, batch.Route{Priority: wire.Routine}, 2, key, notes, s.cfg.LockerID, text, wire.NoteLife.Milliseconds())
	c.Owner = batch.Then(func(*batch.Call) {})
	s.transport.Submit(c)
}

// readReports reads the notes in the reply to an inspection, and leaves out those that have lapsed.
func readReports(in *replyList) (notes []wire.Note) {
	for in.more() {
		n := wire.Note{LockerID: in.string(), Text: in.string(), Written: in.int(), Age: wire.Milliseconds(in.int())}
		if n.Age < wire.NoteLife {
			notes = append(notes, n)
		}
	}
	return notes
}
