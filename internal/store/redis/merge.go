package redisstore

import (
	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// Starting a script costs Redis more than a plain release does. So the plain releases of
// one batch share scripts: lua/release_many.lua for the exclusive locks, and
// lua/release_members.lua for each group. Those scripts make only the releases that grant
// nothing. Each of the others is then sent by itself, to the step script. That does not
// count as a resend, because the shared script changed nothing for it.

// mergedReleases is the owner of one call that stands for several. They are all
// exclusive, or all of one key.
type mergedReleases []*exchange

// mergeReleases returns a batch's calls, with one call in place of each set of releases that can share a script.
func (s *Server) mergeReleases(calls []*batch.Call) []*batch.Call {
	var exclusive mergedReleases
	var groups map[string]mergedReleases
	merged := calls[:0]
	for _, c := range calls {
		switch e, ok := c.Owner.(*exchange); {
		case !ok || e.form != asMergeable:
			merged = append(merged, c)
		case e.request.Mode != wire.Exclusive:
			if groups == nil {
				groups = make(map[string]mergedReleases)
			}
			groups[c.Key] = append(groups[c.Key], e)
		case s.unmerged.Load():
			merged = append(merged, c)
		default:
			exclusive = append(exclusive, e)
		}
	}
	for _, members := range groups {
		last := len(members) - 1 // goes by the step script, which grants the lock to the waiters
		merged = append(members[:last].appendTo(merged), &members[last].call)
	}
	return exclusive.appendTo(merged)
}

// appendTo adds one call for all of m to calls.
func (m mergedReleases) appendTo(calls []*batch.Call) []*batch.Call {
	switch len(m) {
	case 0:
		return calls
	case 1:
		return append(calls, &m[0].call)
	}
	return append(calls, &batch.Call{Key: m[0].call.Key, Owner: m})
}

// Encode implements batch.Owner.
func (m mergedReleases) Encode(c *batch.Call) {
	prefix, args := m[0].server.cfg.Prefix, make([]any, 0, 3*len(m))
	script := releaseManyScript
	if m[0].request.Mode == wire.Exclusive {
		for _, e := range m {
			args = append(args, e.request.Key, wire.QueueKey(prefix, e.request.Key))
		}
	} else {
		_, group := wire.HelperKeys(prefix, c.Key)
		script, args = releaseMembersScript, append(args, c.Key, group)
	}
	keys := len(args)
	for _, e := range m {
		args = append(args, e.request.Value)
	}
	c.SetScript(script, keys, args...)
}

// Done implements batch.Owner.
func (m mergedReleases) Done(c *batch.Call) {
	o := c.Outcome()
	if o.Delivery == wire.Answered && batch.CrossesSlots(o.Err) { // as through a proxy in front of several servers
		m[0].server.unmerged.Store(true)
	}
	released, _ := c.Val().(string) // one character for each release
	for i, e := range m {
		e.call.Resent = e.call.Resent || c.Resent
		switch {
		case o.Delivery != wire.Answered:
			e.call.Fault = o.Err
			e.finish()
		case i < len(released) && released[i] == '1':
			e.call.SetVal(replyReleased)
			e.finish()
		default:
			e.sendAs(asScript)
		}
	}
}
