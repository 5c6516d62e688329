-- Describes the hold that has this value, for Inspect.

local record, value = KEYS[2], ARGV[1]
return describe_hold(value, redis.call('GET', record) or '')
