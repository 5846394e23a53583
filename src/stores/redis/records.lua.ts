import { INJECTED_CLOCK_TTL_MS } from '../remote/remote-backend.js';

/**
 * Reads each record once and writes each changed one once. The format is in docs/architecture.md.
 * In Lua a record is a list of states, and a state is a list of numbers with an `id` and a `keepUntil`.
 */
export const RECORDS_LUA: string = `
local FORMAT_VERSION, CHUNK = 1, 1024
local stored, records, changed = redis.call('MGET', unpack(KEYS, 1, RECORD_COUNT)), {}, {}

-- unpack() holds only so many values.
local function packDoubles(list, count)
  if count <= CHUNK then return pack('<' .. string.rep('d', count), unpack(list, 1, count)) end
  local parts = {}
  for first = 1, count, CHUNK do
    local last = math.min(first + CHUNK - 1, count)
    parts[#parts + 1] = pack('<' .. string.rep('d', last - first + 1), unpack(list, first, last))
  end
  return table.concat(parts)
end

local function decode(bytes)
  local record, at = { false, count = 0 }, 2
  if not bytes then return record end
  if string.byte(bytes) ~= FORMAT_VERSION then error('a key holds a value in an unknown format', 0) end
  while at <= #bytes do
    local id, keepUntil, length, a, b, c, d = read('<ddI4dddd', bytes, at)
    local state = { a, b, c, d, id = id, keepUntil = keepUntil }
    at = at + 52
    for i = 5, length do state[i], at = read('<d', bytes, at) end
    record.count = record.count + 1
    record[record.count] = state
  end
  return record
end

local function recordAt(index)
  local record = decode(stored[index])
  records[index] = record
  return record
end

local function findState(record, id)
  for i = 1, record.count do
    if record[i].id == id then return record[i] end
  end
end

local function addState(record, id)
  local state = { 0, 0, 0, 0, id = id, keepUntil = -1 }
  record.count = record.count + 1
  record[record.count] = state
  return state
end

local function ttlUntil(time)
  local ttl, least = time - NOW, CLOCK_IS_INJECTED and ${INJECTED_CLOCK_TTL_MS} or 1
  return format('%d', ttl > least and ttl or least)
end

-- A state's long list lives in a key of its own. Entries are read when asked for, and written at the end.
local function openEntries(key, state)
  -- The list may have expired or been evicted, and a reset leaves it behind.
  if redis.call('LLEN', key) ~= state[4] then state[2], state[3], state[4] = 0, 0, 0 end
  local entries, cache, added = {}, {}, {}
  local size, dropped, kept = state[4], 0, state[4]

  function entries.get(i)
    if i > kept then return added[i - kept] end
    i = dropped + i
    cache[i] = cache[i] or { read('<dd', redis.call('LINDEX', key, format('%d', i - 1 < size / 2 and i - 1 or i - 1 - size))) }
    return cache[i]
  end

  function entries.push(entry)
    added[#added + 1] = entry
  end

  function entries.drop(count)
    for _ = kept + 1, count do table.remove(added, 1) end
    count = math.min(count, kept)
    dropped, kept = dropped + count, kept - count
  end

  -- Removes the entries from the i-th on, and returns them.
  function entries.takeFrom(i)
    local taken = {}
    if i <= kept then
      local range = redis.call('LRANGE', key, format('%d', dropped + i - 1), format('%d', dropped + kept - 1))
      for j, bytes in ipairs(range) do taken[j] = { read('<dd', bytes) } end
      kept = i - 1
    end
    for j = i - kept, #added do taken[#taken + 1], added[j] = added[j], nil end
    return taken
  end

  function entries.save()
    if kept == 0 then
      redis.call('UNLINK', key)
    elseif kept < size then
      redis.call('LTRIM', key, format('%d', dropped), format('%d', dropped + kept - 1))
    end
    for i, entry in ipairs(added) do added[i] = pack('<dd', entry[1], entry[2]) end
    for i = 1, #added, CHUNK do redis.call('RPUSH', key, unpack(added, i, math.min(i + CHUNK - 1, #added))) end
    redis.call('PEXPIRE', key, ttlUntil(state.keepUntil))
  end

  return entries
end

local function save(key, record)
  local bytes, keepUntil, lists = string.char(FORMAT_VERSION), 0, nil
  for i = 1, record.count do
    local state = record[i]
    if state.keepUntil > NOW or (CLOCK_IS_INJECTED and state.keepUntil >= 0 and record.count == 1) then
      bytes = bytes .. pack('<ddI4dddd', state.id, state.keepUntil, #state, state[1], state[2], state[3], state[4])
      if #state > 4 then bytes = bytes .. string.sub(packDoubles(state, #state), 33) end
      if state.keepUntil > keepUntil then keepUntil = state.keepUntil end
      if state.entries then lists = { state.entries, lists } end
    end
  end
  if #bytes == 1 then return redis.call('DEL', key) end
  -- The record goes first: a Redis that is full or read-only refuses a script's first write, and no later one.
  redis.call('SET', key, bytes, 'PX', ttlUntil(keepUntil))
  while lists do
    lists[1].save()
    lists = lists[2]
  end
end

local function saveChanged()
  for index = 1, RECORD_COUNT do
    if changed[index] then save(KEYS[index], records[index]) end
  end
end
`;
