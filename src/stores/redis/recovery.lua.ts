import { bind, bindState, FIRST } from '../../algorithms/lua-form.js';
import { GUARD_ID } from '../../model/ledger.js';
import {
  BASELINE_KEEP_MS,
  BASELINE_OFFSET,
  MAX_WRITERS,
  TICK_MS,
  WRITERS_ID,
  WRITERS_KEEP_MS,
} from '../../model/recovery.js';
import { IS_COUNTER } from './forms.lua.js';
import { LIMIT_FIELDS } from './input.js';
import { STRETCHES_LUA } from './stretches.lua.js';

const RECOVERY = `
local function lastOf(writers, writer)
  for i = ${FIRST + 2}, #writers, 2 do
    if writers[i] == writer then return writers[i + 1] end
  end
  return 0
end

local function isTurnOf(index, writer, number, after)
  local last = lastOf(stateOf(index, ${WRITERS_ID}), writer)
  return last < number and last >= after
end

local function noteTurn(index, writer, number, keepMs)
  local state, writers = stateOf(index, ${WRITERS_ID}), { writer, number }
  for i = ${FIRST + 2}, #state, 2 do
    if state[i] ~= writer and state[i] > 0 and #writers < ${2 * MAX_WRITERS} then
      writers[#writers + 1] = state[i]
      writers[#writers + 1] = state[i + 1]
    end
  end
  for i, each in ipairs(writers) do state[${FIRST + 1} + i] = each end
  if NOW > state.time then state.time = NOW end
  keep(index, state, NOW + keepMs)
end

local function restoreWriters(index, seen)
  for i = #seen - 1, ${FIRST + 2}, -2 do
    if isTurnOf(index, seen[i], seen[i + 1], 0) then noteTurn(index, seen[i], seen[i + 1], ${WRITERS_KEEP_MS}) end
  end
end

local function restoreCounter(index, limit, state, now, soundAt, isEmptied, remembered, seenAt, since, ends, history, writers)
  local baseline, all = stateOf(index, limit.id + ${BASELINE_OFFSET}), {}
  local used, a, b = usedBy(limit, state, now)
  local isLive, afterLoss = NOW < baseline.ends, floor(soundAt) + 1
  local closedAt = math.max(now, afterLoss)
  local isAllNew = not isLive and isEmptied > 0 and used > 0 and state.since >= soundAt
  local storedLate = isAllNew and addParts(all, {}, used, closedAt, math.max(state.since, afterLoss))
    or addParts(all, isLive and baseline or {}, used, state.time, 0)
  local seenLate, lateWrites = addParts(all, history, remembered, seenAt, 0), {}
  for _, write in ipairs(storedLate) do
    local isKept = lastOf(writers, write.writer) < write.number
    for _, other in ipairs(seenLate) do isKept = isKept or other.writer == write.writer and other.number == write.number end
    if isKept then lateWrites[#lateWrites + 1] = write end
  end
  for _, write in ipairs(seenLate) do
    if isTurnOf(index, write.writer, write.number, 0) then lateWrites[#lateWrites + 1] = write end
  end

  local openedAt = closedAt + ${TICK_MS}
  local total = setHistory(baseline, openedAt, math.min(ends, NOW + ${BASELINE_KEEP_MS}), mergeStretches(all), lateWrites)
  keep(index, state, charge(limit, state, openedAt < ends and openedAt or now, 0, 0, a, b))
  state.count = math.min(math.max(0, total), CEILING)
  if remembered > 0 and since < state.since then state.since = since end
  keep(index, baseline, baseline.ends)
end

local function restoreLevel(index, limit, state, now, soundAt, isEmptied, remembered, ends)
  local baseline = stateOf(index, limit.id + ${BASELINE_OFFSET})
  local used, a, b = usedBy(limit, state, now)
  if baseline.ends <= NOW or baseline.openedAt <= soundAt then
    baseline.openedAt, baseline.ends = floor(math.max(now, soundAt)) + 1, math.min(ends, NOW + ${BASELINE_KEEP_MS})
    baseline.figure = isEmptied > 0 and state.time >= soundAt and 0 or used
  end
  local units = remembered - baseline.figure
  if units > 0 then
    keep(index, state, charge(limit, state, now, units, units, a, b))
    baseline.figure = remembered
  end
  keep(index, baseline, baseline.ends)
end

local function readState(at)
  local numbers, length, at = { false, 0, 0 }, read('<d', input, at)
  for i = 1, length do numbers[${FIRST - 1} + i], at = read('<d', input, at) end
  return numbers, at
end

-- Returns each count's writers, which are put back once all the counts are.
local function restoreCounts(soundAt, isEmptied, items, index, start, units, at)
  local limit, state, now, at = openItem(index, start, at)
  local remembered, seenAt, since, ends, at = read('<dddd', input, at)
  local history, at = readState(at)
  local writers, at = readState(at)
  local amendment, at = readAmendment(at)
  usedBy(limit, state, now)
  local allWriters = items > 1 and restoreCounts(soundAt, isEmptied, items - 1, read('<ddd', input, at)) or {}
  limit = amend(index, limit, state, amendment, soundAt, isEmptied > 0, function(limit)
    if NOW >= ends then return end
    if not (${IS_COUNTER}) then return restoreLevel(index, limit, state, now, soundAt, isEmptied, remembered, ends) end
    restoreCounter(index, limit, state, now, soundAt, isEmptied, remembered, seenAt, since, ends, history, writers)
  end)
  if state.log then lookUpRoom(limit, state, units) end
  allWriters[#allWriters + 1] = writers
  return allWriters
end

local function restoreBlock(index, ends, isBan, seenAt)
  local baseline, current = stateOf(index, ${GUARD_ID + BASELINE_OFFSET}), stateOf(index, ${GUARD_ID})[${FIRST}]
  if seenAt < baseline.seenAt or seenAt == baseline.seenAt and ends <= baseline.figure then return end
  if ends > current or current > 0 and current == baseline.figure then setGuard(index, { ends, isBan, 0, 0 }, ends) end
  baseline.openedAt, baseline.seenAt, baseline.figure, baseline.ends = NOW, seenAt, ends, NOW + ${BASELINE_KEEP_MS}
  keep(index, baseline, baseline.ends)
end
`;

const BASELINE_NUMBERS = ['openedAt', 'seenAt', 'figure', 'ends'];
const withBaselines = bind(RECOVERY, 'baseline', BASELINE_NUMBERS, (index) => `baseline[${FIRST - 1 + index}]`);

/** The twin of model/recovery.ts. */
export const RECOVERY_LUA: string =
  STRETCHES_LUA + bind(bindState(['time', 'count', 'ends', 'since'], withBaselines), 'limit', LIMIT_FIELDS);
