package redisstore

import (
	"time"

	"github.com/weblock/weblock/internal/batch"
	"github.com/weblock/weblock/internal/wire"
)

func (e *exchange) encodeExtension(c *batch.Call) {
	r, ttl := e.request, e.request.TTL.Milliseconds()
	if r.Verb == wire.Extend && r.Mode == wire.Exclusive {
		c.SetScript(extendScript, 1, r.Key, r.Value, ttl)
		return
	}
	switch queue, group := wire.HelperKeys(e.server.cfg.Prefix, r.Key); {
	case r.Verb == wire.Extend:
		c.SetScript(extendMemberScript, 2, r.Key, group, r.Value, ttl)
	case e.form == asLockAlone:
		c.SetScript(relayUpdateScript, 1, r.Key, r.Value, ttl, e.server.channel)
	default:
		c.SetScript(relayUpdateScript, 2, r.Key, queue, r.Value, ttl, e.server.channel)
	}
}

// readExtension reads the lease that is left or -1, which a swap may follow with its rival's wait.
func (e *exchange) readExtension(o *wire.Outcome) bool {
	left, ok := e.call.Val().(int64)
	if !ok {
		in := readList(e.call.Val())
		left, o.Rival, o.Surveyed = in.int(), time.Duration(in.int())*time.Microsecond, true
		ok = !in.bad
	}
	o.Held, o.Left = left >= 0, wire.Milliseconds(max(left, 0))
	return ok
}
