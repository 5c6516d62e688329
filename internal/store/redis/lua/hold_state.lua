-- Says what keeps the key of the hold with this digest taken, for Inspect. The reply is
-- 'parking' or 'minimum hold'. It is '' if a participant is at work, or the hold has ended.

if digest_of(holder) ~= participant.digest or not load_record(participant.digest) then return '' end
for _, entry in ipairs(entries) do
  if entry.kind == HOLDING and is_live(entry) then return '' end
end
return only_min_hold() and 'minimum hold' or 'parking'
