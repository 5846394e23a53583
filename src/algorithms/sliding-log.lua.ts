import { REBASE_AT } from './sliding-log.js';

/**
 * The twin of sliding-log.ts. A state is { time, base, total, size }. Its entries are too many to decode on
 * each call, so the store keeps them apart, and lends them as the list `state.entries`.
 */
export const SLIDING_LOG_LUA: string = `function(windowMs)
  local form = { hasEntries = true }

  local function totalBefore(state, entry)
    return entry > 1 and state.entries.get(entry - 1)[2] or state[2]
  end

  -- Each entry read costs a command, and the answer is usually at one end, so the search starts there.
  local function firstOver(state, column, value)
    local get, low, high, step = state.entries.get, 1, state[4], 1
    if high == 0 or get(high)[column] <= value then return high + 1 end
    while low + step <= high and get(low + step - 1)[column] <= value do low, step = low + step, step * 2 end
    high = math.min(high, low + step - 1)
    while low < high do
      local middle = floor((low + high) / 2)
      if get(middle)[column] > value then high = middle else low = middle + 1 end
    end
    return low
  end

  local function append(state, time, total)
    state[4] = state[4] + 1
    state.entries.push({ time, total })
  end

  local function takeFrom(state, entry)
    state[4] = entry - 1
    return state.entries.takeFrom(entry)
  end

  local function subtractFrom(state, entry, units)
    local total = totalBefore(state, entry)
    for _, later in ipairs(takeFrom(state, entry)) do
      if later[2] - units > total then append(state, later[1], later[2] - units) end
    end
    state[3] = state[3] - units
  end

  function form.used(state, now)
    return state[3] - totalBefore(state, firstOver(state, 1, now - windowMs))
  end

  function form.charge(state, now, units)
    local expired = firstOver(state, 1, now - windowMs) - 1
    state[2], state[4] = totalBefore(state, expired + 1), state[4] - expired
    state.entries.drop(expired)
    if state[2] >= ${REBASE_AT} then
      local base = state[2]
      state[2] = 0
      subtractFrom(state, 1, base)
    end
    if state[4] > 0 and state.entries.get(state[4])[1] == now then takeFrom(state, state[4]) end
    state[1], state[3] = now, state[3] + units
    append(state, now, state[3])
    return 0
  end

  function form.giveBack(state, now, units, charged, at)
    at = math.min(at, state[1])
    local entry = firstOver(state, 1, at - 1)
    if entry > state[4] or state.entries.get(entry)[1] ~= at then return end
    subtractFrom(state, entry, math.min(units, totalBefore(state, entry + 1) - totalBefore(state, entry)))
  end

  function form.freeAt(state, target)
    local mustExpire = state[3] - target
    if mustExpire <= state[2] then return 0 end
    return state.entries.get(target == 0 and state[4] or firstOver(state, 2, mustExpire - 1))[1] + windowMs
  end

  return form
end`;
