package redisstore

import (
	"time"

	"github.com/weblock/weblock/internal/store/redis/batch"
	"github.com/weblock/weblock/internal/wire"
)

// encodeExtension calls lua/extend.lua, lua/extend_member.lua or lua/relay_update.lua.
func (e *exchange) encodeExtension(c *batch.Call) {
	r, ttlMs := e.request, e.request.TTL.Milliseconds()
	if r.Verb == wire.Extend && r.Mode == wire.Exclusive {
		c.SetScript(extendScript, 1, r.Key, r.Value, ttlMs)
		return
	}
	switch queue, group := wire.HelperKeys(e.server.cfg.Prefix, r.Key); {
	case r.Verb == wire.Extend:
		c.SetScript(extendMemberScript, 2, r.Key, group, r.Value, ttlMs)
	case e.form == asLockAlone:
		c.SetScript(relayUpdateScript, 1, r.Key, r.Value, ttlMs, e.server.channel)
	default:
		c.SetScript(relayUpdateScript, 2, r.Key, queue, r.Value, ttlMs, e.server.channel)
	}
}

// readExtension reads the lease that is left, or -1 if the value does not hold. A relay
// update may reply with a list instead, which also says how long another locker has waited.
func (e *exchange) readExtension(o *wire.Outcome) bool {
	leaseLeftMs, ok := e.call.Val().(int64)
	if !ok {
		in := readList(e.call.Val())
		leaseLeftMs = in.int()
		oldestOtherWaitUs := in.int()
		o.OldestOtherWait, o.QueueChecked = time.Duration(oldestOtherWaitUs)*time.Microsecond, true
		ok = !in.bad
	}
	o.Held, o.LeaseLeft = leaseLeftMs >= 0, wire.Milliseconds(max(leaseLeftMs, 0))
	return ok
}
