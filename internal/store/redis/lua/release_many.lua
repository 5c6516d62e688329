-- Releases several plain exclusive locks, each only if it has its value and no queue.
-- The keys are a lock and its queue for each value.
--
-- The reply has one character for each value: 1 if it was released, and 0 if it needs the
-- step script.

local values = ARGV

local released = {}
for i = 1, #values do
  local lock, queue = KEYS[2 * i - 1], KEYS[2 * i]
  -- With pcall, a key of the wrong type fails no other release.
  local needs_no_step = redis.pcall('GET', lock) == values[i] and redis.pcall('EXISTS', queue) == 0
  local deleted = needs_no_step and redis.pcall('DEL', lock) == 1
  released[i] = deleted and '1' or '0'
end
return table.concat(released)
