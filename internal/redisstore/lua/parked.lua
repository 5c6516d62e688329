-- Says what keeps the hold with this digest: 'parking', 'minimum hold', or otherwise ''.

if digest_of(holder) ~= request.digest or not load_record(request.digest) then return '' end
for _, entry in ipairs(entries) do
  if entry.kind == 'h' and live(entry) then return '' end
end
return only_min_hold() and 'minimum hold' or 'parking'
