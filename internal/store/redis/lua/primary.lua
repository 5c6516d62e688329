-- require_primary makes the script fail on a replica. A script that writes nothing
-- would otherwise run there, and could give a wrong answer:
--
--   1. A failover demotes the primary, while a locker's connection to it stays open.
--   2. The locker asks whether its value still holds the lock.
--   3. The replica answers from data that may be stale.
--
-- So it tries a write that changes nothing, to which a replica answers READONLY. Any
-- other refusal, such as that of a server that is out of memory, is ignored.
local function require_primary()
  local lock = KEYS[1]
  local no_op = {'SET', lock, '', 'NX', 'PX', 1}
  if redis.call('EXISTS', lock) == 0 then no_op = {'DEL', lock} end
  local result = redis.pcall(unpack(no_op))
  if type(result) == 'table' and string.find(result.err or '', 'READONLY', 1, true) then
    redis.call(unpack(no_op)) -- raises the error in the server's own form
  end
end
