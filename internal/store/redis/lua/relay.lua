-- In a relay chain, one locker passes the lock from caller to caller without waiting
-- for Redis. The stored value may therefore be that of an earlier holder in the chain.

-- relay_chain_of returns the name of the value's chain, and how many times the lock had
-- been passed on when that value got it. It returns nil for a value that is in no chain.
-- The stored field is called run, and has nothing to do with the runs of a hold.
local function relay_chain_of(value)
  return string.match(string.sub(value or '', -80), ':run=([^:]*)%.(%d+)$')
end
