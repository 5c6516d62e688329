-- Publishes a message from the primary of a key, as a hand-off does. A locker sends
-- it to test its own subscription. The key only chooses the server, and is not touched.

local channel, payload = ARGV[1], ARGV[2]

messages = {channel, payload}
return publish_and_reply(1)
