import { withFields } from '../../algorithms/lua-state.js';

/** A log's entries live in a list of their own. They are read when asked for, and written when the batch ends. */
export const ENTRIES_LUA: string = withFields(
  ['time', 'base', 'total', 'size'],
  `
local entriesRead = {}

local function openEntries(list, state)
  local key, entries, added, cache = KEYS[RECORD_COUNT + list], {}, {}, {}
  if state.size > 0 then
    local last = call('LINDEX', key, '-1')
    cache[state.size] = last and { read('<dd', last) } or nil
    -- A list that expired or was evicted takes its count with it.
    if not last or cache[state.size][2] ~= state.total then state.base, state.total, state.size, cache = 0, 0, 0, {} end
  end
  entriesRead[list] = entriesRead[list] or cache
  local size, dropped, kept = state.size, 0, state.size

  function entries.get(i)
    if i > kept then return added[i - kept] end
    i = dropped + i
    -- Redis walks the list from the end that the index counts from.
    cache[i] = cache[i] or { read('<dd', call('LINDEX', key, format('%d', i <= size / 2 and i - 1 or i - 1 - size))) }
    return cache[i]
  end

  function entries.push(entry)
    added[#added + 1] = entry
  end

  function entries.drop(count)
    for _ = kept + 1, count do table.remove(added, 1) end
    if count > kept then count = kept end
    dropped, kept = dropped + count, kept - count
  end

  -- Removes the entries from the i-th on, and returns them.
  function entries.takeFrom(i)
    local taken = {}
    if i <= kept then
      taken[1] = entries.get(i)
      if i < kept then
        local rest = call('LRANGE', key, format('%d', dropped + i), format('%d', dropped + kept - 1))
        for j, bytes in ipairs(rest) do
          taken[j + 1] = { read('<dd', bytes) }
          cache[dropped + i + j] = taken[j + 1]
        end
      end
      kept = i - 1
    end
    for j = i - kept, #added do taken[#taken + 1], added[j] = added[j], nil end
    return taken
  end

  function entries.save(ttl)
    if kept == 0 then
      call('UNLINK', key)
    elseif kept < size then
      call('LTRIM', key, format('%d', dropped), format('%d', dropped + kept - 1))
    end
    for i, entry in ipairs(added) do added[i] = pack('<dd', entry[1], entry[2]) end
    -- unpack() holds only so many values.
    for i = 1, #added, 1024 do call('RPUSH', key, unpack(added, i, math.min(i + 1023, #added))) end
    if ttl or kept == 0 then call('PEXPIRE', key, ttl or ttlUntil(state.keepUntil)) end
  end

  return entries
end
`,
);
