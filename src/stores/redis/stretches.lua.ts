import { FIRST } from '../../algorithms/lua-form.js';
import { MAX_STRETCHES } from '../../model/stretches.js';

/** The twin of model/stretches.ts. A history is laid out as a state is. */
export const STRETCHES_LUA: string = `
local function addStretches(all, history, used, seenAt, start)
  start = history[${FIRST}] or start
  for i = ${FIRST + 4}, #history, 3 do
    all[#all + 1], used = { start = history[i], seenAt = history[i + 1], units = history[i + 2] }, used - history[i + 2]
  end
  if used ~= 0 or seenAt > start then all[#all + 1] = { start = start, seenAt = seenAt, units = used } end
end

local function mergeStretches(all)
  table.sort(all, function(a, b)
    if a.seenAt ~= b.seenAt then return a.seenAt > b.seenAt end
    return a.start > b.start or a.start == b.start and a.units > b.units
  end)
  local kept = { all[1] }
  for i = 2, #all do
    if all[i].seenAt < kept[#kept].start then kept[#kept + 1] = all[i] end
  end
  while #kept > ${MAX_STRETCHES} do
    local at = 1
    for i = 2, #kept - 1 do
      if kept[i].start - kept[i + 1].seenAt < kept[at].start - kept[at + 1].seenAt then at = i end
    end
    local earlier = table.remove(kept, at + 1)
    kept[at].start, kept[at].units = earlier.start, kept[at].units + earlier.units
  end
  return kept
end

-- Returns the units in the closed stretches.
local function setHistory(history, openedAt, ends, closed)
  local total = 0
  for i = #history, ${FIRST + 4}, -1 do history[i] = nil end
  history[${FIRST}], history[${FIRST + 3}] = openedAt, ends
  for _, stretch in ipairs(closed) do
    for _, number in ipairs({ stretch.start, stretch.seenAt, stretch.units }) do history[#history + 1] = number end
    total = total + stretch.units
  end
  return total
end
`;
