-- Writes or removes one locker's note beside a lock. No lock depends on a note.
--
-- KEYS  lock, notes
-- ARGV  locker id, text ('' removes the note), life in ms

local notes, locker, text, life = KEYS[2], ARGV[1], ARGV[2], ARGV[3]
-- A holder that has yet to hear that its lock is gone must not keep a key alive.
if text == '' or redis.call('EXISTS', KEYS[1]) == 0 then return redis.call('HDEL', notes, locker) end

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
-- A newcomer clears away what dead lockers left, since the living keep the hash alive.
if redis.call('HSET', notes, locker, string.format('%.0f ', now) .. text) == 1 then
  local fields = redis.call('HGETALL', notes)
  for i = 1, #fields, 2 do
    local written = string.match(fields[i + 1], '^(%d+) ')
    if written and written + life <= now then redis.call('HDEL', notes, fields[i]) end
  end
end
return redis.call('PEXPIRE', notes, life)
