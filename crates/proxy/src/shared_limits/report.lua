-- Adds one replica's requests to leaky buckets, and returns how many requests each then holds.
-- ARGV has the seconds that the report covers, and then each key's requests and rate.
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local held = {}
for i, key in ipairs(KEYS) do
  local requests, rate = ARGV[2 * i], ARGV[2 * i + 1]
  -- The requests did not come at once, so an empty bucket has had that time to drain them.
  local level = -rate * ARGV[1]
  local stored = redis.call('GET', key)
  if stored then
    local last, updated = struct.unpack('<dd', stored)
    level = math.max(level, last - rate * math.max(now - updated, 0))
  end
  level = level + requests
  held[i] = tostring(math.max(level, 0))
  local seconds = math.min(math.ceil(math.max(level, 0) / rate) + 1, 1e8)
  -- Some servers would write a large round number with an exponent, and then refuse it.
  redis.call('SET', key, struct.pack('<dd', level, now), 'EX', string.format('%d', seconds))
end
return held
