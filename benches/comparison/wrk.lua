-- Makes wrk check every response and end with a line of JSON.
-- The script's one argument is the size of a right body.

local threads = {}

-- The URL's host is for SNI and the Host header; it is never looked up.
function wrk.resolve(_, port)
  wrk.addrs = wrk.lookup("127.0.0.1", port)
end

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  size = tonumber(args[1])
  wrong = 0
end

function response(status, _, body)
  if status ~= 200 or #body ~= size then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    failures = failures + thread:get("wrong")
  end
  print(string.format(
    '{"requests": %d, "failures": %d, "seconds": %f, "p99_microseconds": %d}',
    summary.requests, failures, summary.duration / 1e6, latency:percentile(99)))
end
