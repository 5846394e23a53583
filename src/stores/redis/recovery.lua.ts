import { bind, bindState, FIRST } from '../../algorithms/lua-form.js';
import { GUARD_ID } from '../../model/ledger.js';
import { BASELINE_KEEP_MS, BASELINE_OFFSET, MAX_BASELINES, MAX_WRITERS, WRITERS_ID } from '../../model/recovery.js';
import { IS_COUNTER } from './forms.lua.js';
import { LIMIT_FIELDS } from './input.js';

const RECOVERY = `
local function isTurnOf(index, writer, number, after)
  local state, last = stateOf(index, ${WRITERS_ID}), 0
  for i = ${FIRST + 2}, #state, 2 do
    if state[i] == writer then last = state[i + 1] end
  end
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

local function restoreCount(index, limit, state, now, soundAt, isEmptied, remembered, seenAt, since, ends)
  local isCounter, baseline = ${IS_COUNTER}, stateOf(index, limit.id + ${BASELINE_OFFSET})
  if baseline.ends <= NOW or baseline.openedAt <= soundAt then
    local length = baseline.ends > NOW and math.min(#baseline + 4, ${FIRST - 1 + 4 * MAX_BASELINES}) or ${FIRST + 3}
    for i = #baseline, length + 1, -1 do baseline[i] = nil end
    for i = length, ${FIRST + 4}, -1 do baseline[i] = baseline[i - 4] end
    local isAllNew = isEmptied > 0 and (isCounter and state.since or state.time) >= soundAt
    baseline.openedAt, baseline.ends = floor(math.max(now, soundAt)) + 1, math.min(ends, NOW + ${BASELINE_KEEP_MS})
    baseline.seenAt = isCounter and not isAllNew and state.time or 0
    baseline.figure = isAllNew and 0 or usedBy(limit, state, now)
  end
  local own = ${FIRST}
  while (baseline[own + 4] or 0) > soundAt do own = own + 4 end
  local extra = remembered - baseline[own + 2]
  local wins = isCounter and seenAt > baseline[own + 1] or extra > 0 and seenAt >= baseline[own + 1]
  if wins then baseline[own + 1], baseline[own + 2] = isCounter and seenAt or 0, remembered end
  if wins and extra ~= 0 then
    for later = ${FIRST}, own - 4, 4 do baseline[later + 2] = baseline[later + 2] + extra end
    for i = #baseline, own + 4, -1 do baseline[i] = nil end
  end

  if isCounter and baseline.openedAt > now and baseline.openedAt < ends then now = baseline.openedAt end
  if wins and extra < 0 then
    now = tick(limit, state, now)
    giveBack(limit, state, now, -extra, -extra, math.huge, 0)
  end
  local units = wins and math.max(0, extra) or 0
  if units > 0 or isCounter then
    local _, a, b = usedBy(limit, state, now)
    keep(index, state, charge(limit, state, now, units, units, a, b))
    if isCounter and units > 0 and since < state.since then state.since = since end
  end
  keep(index, baseline, baseline.ends)
end

local function restoreCounts(soundAt, isEmptied, items, index, start, units, at)
  local limit, state, now, at = openItem(index, start, at)
  local remembered, seenAt, since, ends, at = read('<dddd', input, at)
  local amendment, at = readAmendment(at)
  usedBy(limit, state, now)
  if items > 1 then restoreCounts(soundAt, isEmptied, items - 1, read('<ddd', input, at)) end
  limit = amend(index, limit, state, amendment, soundAt, isEmptied > 0, function(limit)
    if NOW < ends then restoreCount(index, limit, state, now, soundAt, isEmptied, remembered, seenAt, since, ends) end
  end)
  if state.log then lookUpRoom(limit, state, units) end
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
export const RECOVERY_LUA: string = bind(
  bindState(['time', 'count', 'ends', 'since'], withBaselines),
  'limit',
  LIMIT_FIELDS,
);
