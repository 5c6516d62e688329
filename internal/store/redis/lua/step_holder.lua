-- If the holder in the step's reply has a hold token, this replaces it by a list of its value and
-- what describe_hold returns. A caller that is refused can then say who is at work.
--
-- The record is not among the step script's keys, since every plain lock would pay for sending
-- it. It is in the same cluster slot, and if the server refuses it the reply stays as it is.
if queue and string.sub(expiring_holder, -38, -33) == ':hold=' then
  local prefix, tag = string.match(string.sub(queue, 1, #queue - #lock), '^(.*~)q({%d+})$')
  local text = redis.pcall('GET', prefix .. 'p' .. tag .. lock)
  if type(text) == 'string' then reply[2] = {expiring_holder, describe_hold(expiring_holder, text)} end
end
