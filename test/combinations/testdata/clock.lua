-- Runs a script on the virtual clock, and collects what it publishes. The script
-- is unchanged, and each of its commands on a key still goes to the server.
--
-- ARGV   the script's own, then the time in microseconds, then the milliseconds
--        since the run began
-- Reply  the channels and payloads that it published, then the script's own reply
--
-- A key's real TTL encodes its virtual expiry: STRETCH real milliseconds for each
-- one since the run began. So no key expires by itself, and the real time that a
-- run takes is lost in the rounding.

local STRETCH = 1000000
local server, ARGV, published = redis, {unpack(ARGV)}, {}
local elapsed = tonumber(table.remove(ARGV))
local micros = table.remove(ARGV)

-- A TTL that is no positive integer stays as it is, for Redis to deal with.
local function stretched(ms)
  if not string.match(tostring(ms), '^[1-9]%d*$') then return ms end
  return string.format('%.0f', (elapsed + ms) * STRETCH)
end

local function unstretched(ms)
  return math.ceil(ms / STRETCH) - elapsed
end

for _, key in ipairs(KEYS) do
  local ms = server.call('PTTL', key)
  if ms >= 0 and unstretched(ms) < 0 then server.call('DEL', key) end
end

local function on_virtual_clock(send)
  return function(name, ...)
    if name == 'TIME' then
      return {string.sub(micros, 1, -7), tostring(tonumber(string.sub(micros, -6)))}
    elseif name == 'PTTL' then
      local ms = send(name, ...)
      return type(ms) == 'number' and ms >= 0 and unstretched(ms) or ms
    elseif name ~= 'PUBLISH' and name ~= 'PEXPIRE' and name ~= 'SET' then
      return send(name, ...)
    end
    local args = {...}
    if name == 'PUBLISH' then
      published[#published + 1] = args[1]
      published[#published + 1] = args[2]
      return 1
    elseif name == 'PEXPIRE' then
      args[2] = stretched(args[2])
    else
      for i = 3, #args - 1 do
        if args[i] == 'PX' or args[i] == 'px' then args[i + 1] = stretched(args[i + 1]) end
      end
    end
    return send(name, unpack(args))
  end
end

local redis = {
  call = on_virtual_clock(server.call), pcall = on_virtual_clock(server.pcall),
  error_reply = server.error_reply, status_reply = server.status_reply, sha1hex = server.sha1hex,
}

local function script()
--[[SCRIPT]]
end

return {published, script() or false}
