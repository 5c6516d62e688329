-- describe_hold says what keeps the key of a hold with a hold token taken, given the lock's value
-- and the text of the record (hold_record.lua). It returns an empty list if the record is not that
-- hold's. Otherwise the list has the time, 1 if only the minimum hold is left and otherwise 0,
-- and the name of each participant at work.
local function describe_hold(value, text)
  local digest, min_ends_at = string.match(text, '^(%x+) (%d+)')
  if not digest or string.sub(value, -38) ~= ':hold=' .. digest then return {} end
  local state = {now, tonumber(min_ends_at) > now and 1 or 0}
  for kind, name, ends_at in string.gmatch(text, '\n([hp]) (%S+) (%d+)') do
    if tonumber(ends_at) > now then
      state[2] = 0
      if kind == 'h' then state[#state + 1] = name end
    end
  end
  return state
end
