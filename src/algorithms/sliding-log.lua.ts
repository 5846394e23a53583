import { withFields } from './lua-state.js';
import { REBASE_AT } from './sliding-log.js';

/**
 * The twin of sliding-log.ts. Its entries are too many to decode on each call, so the store keeps them apart,
 * lends them as `state.entries`, and replies with only those that were read. A log of running totals gives
 * the same answers without the entries in between.
 */
export const SLIDING_LOG_LUA: string = withFields(
  ['time', 'base', 'total', 'size'],
  `function(windowMs)
  local form = {}

  local function totalBefore(state, entry)
    return entry > 1 and state.entries.get(entry - 1)[2] or state.base
  end

  -- Each entry read costs a command, and the answer is usually at one end, so the search starts there.
  local function firstOver(state, column, value)
    local get, low, high, step = state.entries.get, 1, state.size, 1
    if high == 0 or get(high)[column] <= value then return high + 1 end
    if get(1)[column] > value then return 1 end
    if high > 1 and get(high - 1)[column] <= value then return high end
    while low + step <= high and get(low + step - 1)[column] <= value do low, step = low + step, step * 2 end
    high = math.min(high, low + step - 1)
    while low < high do
      local middle = floor((low + high) / 2)
      if get(middle)[column] > value then high = middle else low = middle + 1 end
    end
    return low
  end

  local function append(state, time, total)
    state.size = state.size + 1
    state.entries.push({ time, total })
  end

  local function takeFrom(state, entry)
    state.size = entry - 1
    return state.entries.takeFrom(entry)
  end

  local function subtractFrom(state, entry, units)
    local total = totalBefore(state, entry)
    for _, later in ipairs(takeFrom(state, entry)) do
      if later[2] - units > total then append(state, later[1], later[2] - units) end
    end
    state.total = state.total - units
  end

  function form.used(state, now)
    local expired = firstOver(state, 1, now - windowMs) - 1
    local base = totalBefore(state, expired + 1)
    return state.total - base, expired, base
  end

  function form.charge(state, now, units, expired, base)
    state.base, state.size = base, state.size - expired
    state.entries.drop(expired)
    if base >= ${REBASE_AT} then
      state.base = 0
      subtractFrom(state, 1, base)
    end
    if state.size > 0 and state.entries.get(state.size)[1] == now then takeFrom(state, state.size) end
    state.time, state.total = now, state.total + units
    append(state, now, state.total)
    return now + windowMs
  end

  function form.giveBack(state, now, units, charged, at)
    at = math.min(at, state.time)
    local entry = firstOver(state, 1, at - 1)
    if entry > state.size or state.entries.get(entry)[1] ~= at then return end
    subtractFrom(state, entry, math.min(units, totalBefore(state, entry + 1) - totalBefore(state, entry)))
  end

  -- Reads the entry that must expire before no more than target units are in use.
  function form.lookUp(state, target)
    if target >= 0 and state.total - target > state.base then firstOver(state, 2, state.total - target - 1) end
  end

  return form
end`,
);
