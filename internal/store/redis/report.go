package redisstore

import (
	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// WriteReport implements wire.Store.
func (s *Server) WriteReport(key, text string) {
	reports, reportTTLMs := wire.ReportsKey(s.cfg.Prefix, key), wire.ReportTTL.Milliseconds()
	c := batch.NewScriptCall(reportScript, key, batch.Route{Priority: wire.Routine}, 2, key, reports, s.cfg.LockerID, text, reportTTLMs)
	c.Owner = batch.Then(func(*batch.Call) {})
	s.transport.Submit(c)
}

// readReports reads the contention reports in the reply of lua/inspect.lua, and leaves out those that have expired.
func readReports(in *replyList) (reports []wire.Report) {
	for in.more() {
		lockerID, text, writtenAtMs, ageMs := in.string(), in.string(), in.int(), in.int()
		if age := wire.Milliseconds(ageMs); age < wire.ReportTTL {
			reports = append(reports, wire.Report{LockerID: lockerID, Text: text, Written: writtenAtMs, Age: age})
		}
	}
	return reports
}
