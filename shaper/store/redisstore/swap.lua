-- Compare-and-swap on a batch of records. It only moves bytes: the algorithms
-- run in Go.
--
-- ARGV has three values for each record: how its value should begin, its new
-- value or '' to only read, and the milliseconds to keep it. A value is
-- 'REVISION FORMAT STATE'. The last of ARGV has a digit for each record, 1 if it
-- must exist to be written. The records' keys are the last of KEYS; a key before
-- them only chooses the server.
--
-- The reply is the server's time, and then the exceptions: the number of each
-- record that was neither written nor as expected, and its value, or 0 if it is absent.

-- The main key is a hash, as in format 1. The others are strings, which are cheaper.
local function isMain(key) return string.sub(key, 1, 9) == 'throttle:' end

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

local call, find, keys, args = redis.call, string.find, KEYS, ARGV
local reply = call('TIME')
local records, mustExist = (#args - 1) / 3, args[#args]
local skipped = #keys - records
if records == 0 then return reply end

-- The main record is first, if it is there at all.
local hasMain = isMain(keys[skipped + 1])
local values = {}
if records > 1 or not hasMain then values = call('MGET', unpack(keys, skipped + 1)) end
if hasMain then values[1] = getMain(keys[skipped + 1]) end

for i = 1, records do
  local key, held, value = keys[skipped + i], values[i], args[3*i - 1]
  if held and find(held, args[3*i - 2], 1, true) ~= 1 then
    reply[#reply + 1] = i
    reply[#reply + 1] = held
  elseif value == '' or not held and string.sub(mustExist, i, i) == '1' then
    if not held then
      reply[#reply + 1] = i
      reply[#reply + 1] = 0
    end
  elseif i == 1 and hasMain then
    setMain(key, value, args[3*i])
  elseif held then
    call('SET', key, value, 'PX', args[3*i])
  elseif not call('SET', key, value, 'PX', args[3*i], 'NX') then
    -- MGET gives nothing for a key of another type.
    return redis.error_reply('WRONGTYPE a key is not a string')
  end
end
return reply
