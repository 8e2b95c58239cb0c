-- Compare-and-swap on a batch of records. It only moves bytes: the algorithms
-- run in Go.
--
-- ARGV has three values for each record: how its value should begin, its new
-- value or '' to only read, and the milliseconds to keep it. A value is
-- 'REVISION FORMAT STATE'. The records' keys are the last of KEYS; a key before
-- them only chooses the server.
--
-- The reply is the server's time, and then for each record: 1 if it was written
-- or is as expected, 0 if it is absent, or else its value.

-- The main key is a hash, as in format 1. The others are strings, which are cheaper.
local function getMain(key)
  if redis.call('EXISTS', key) == 0 then return false end
  local held = redis.call('HMGET', key, 'revision', 'throttle-state', 'state')
  return (held[1] or '') .. ' ' .. (held[2] or '') .. ' ' .. (held[3] or '')
end

local function setMain(key, value, keep)
  local revision, format, state = string.match(value, '^(%d+) (%d+) (.*)$')
  redis.call('HSET', key, 'revision', revision, 'throttle-state', format, 'state', state)
  redis.call('PEXPIRE', key, keep)
end

local function getString(key) return redis.call('GET', key) end
local function setString(key, value, keep) redis.call('SET', key, value, 'PX', keep) end

local reply = redis.call('TIME')
local records = #ARGV / 3
for i = 1, records do
  local key = KEYS[#KEYS - records + i]
  local expected, value, keep = ARGV[3*i - 2], ARGV[3*i - 1], ARGV[3*i]
  local get, set = getString, setString
  if string.sub(key, 1, 9) == 'throttle:' then get, set = getMain, setMain end

  local held = get(key)
  if held and string.sub(held, 1, #expected) ~= expected then
    reply[i + 2] = held
  elseif value ~= '' then
    set(key, value, keep)
    reply[i + 2] = 1
  else
    reply[i + 2] = held and 1 or 0
  end
end
return reply
