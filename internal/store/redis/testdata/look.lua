-- Expires keys by the clock of clock.lua. The reply is the log, which it empties,
-- and then the name, the milliseconds left and the contents of each key.

local reply = {server.call('LRANGE', LOG, 0, -1)}
server.call('DEL', LOG)
for _, key in ipairs(server.call('KEYS', 'lock:*')) do
  local kind, left = server.call('TYPE', key).ok, redis.call('PTTL', key)
  -- As in Redis, a key lasts through the millisecond in which it expires.
  if left < 0 and server.call('PTTL', key) >= 0 then
    server.call('DEL', key)
  else
    local contents = {}
    if kind == 'string' then
      contents[1] = server.call('GET', key)
    else
      local flat = kind == 'hash' and server.call('HGETALL', key) or server.call('ZRANGE', key, 0, -1, 'WITHSCORES')
      for i = 1, #flat, 2 do contents[#contents + 1] = flat[i] .. ' ' .. flat[i + 1] end
    end
    reply[#reply + 1] = {key, left, contents}
  end
end
return reply
