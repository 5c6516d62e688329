-- Writes or removes one locker's contention report beside a lock. No lock depends on a
-- report, and nobody reads the reply.

local lock, reports = KEYS[1], KEYS[2]
local locker_id = ARGV[1]
local text = ARGV[2] -- '' removes the report
local report_ttl = ARGV[3]

-- A holder that does not yet know that its lock is gone must not keep the reports' key alive.
if text == '' or redis.call('EXISTS', lock) == 0 then return redis.call('HDEL', reports, locker_id) end

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local is_first_report = redis.call('HSET', reports, locker_id, string.format('%.0f ', now) .. text) == 1
-- Live lockers keep the hash from expiring, so each new one removes what dead ones have left.
if is_first_report then
  local fields = redis.call('HGETALL', reports)
  for i = 1, #fields, 2 do
    local written_at = string.match(fields[i + 1], '^(%d+) ')
    if written_at and written_at + report_ttl <= now then redis.call('HDEL', reports, fields[i]) end
  end
end
return redis.call('PEXPIRE', reports, report_ttl)
