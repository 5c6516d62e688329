package redisstore

import "github.com/weblock/weblock/internal/store/redis/batch"

// unsentTag starts the reply of a script that could not publish. The messages
// follow, as a list of channels and payloads, and then the script's own reply.
const unsentTag = "unsent"

// publishUnsent sends the messages that c's script could not, and leaves c with
// the script's own reply. Nobody waits for them, since a lost message only costs a poll.
func (s *Server) publishUnsent(c *batch.Call) {
	items, _ := c.Val().([]any)
	if c.Fault != nil || len(items) != 3 || items[0] != unsentTag {
		return
	}
	c.SetVal(items[2])
	for in := readList(items[1]); in.more(); {
		if channel, payload := in.string(), in.string(); !in.bad {
			publish := batch.NewCall(channel, batch.Route{}, "publish", channel, payload)
			publish.Owner = batch.Then(func(*batch.Call) {})
			s.transport.Submit(publish)
		}
	}
}
