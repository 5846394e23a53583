import { FIRST } from '../../algorithms/lua-form.js';
import { MAX_STRETCHES } from '../../model/stretches.js';

/** The twin of model/stretches.ts. A history is laid out as a state is. */
export const STRETCHES_LUA: string = `
-- Adds the count's stretches to \`all\`, and returns its late writes.
local function addParts(all, history, used, seenAt, start)
  local lateWrites = {}
  start = history[${FIRST}] or start
  for i = ${FIRST + 4}, #history, 3 do
    local first, second, units = history[i], history[i + 1], history[i + 2]
    if first < 0 then
      lateWrites[#lateWrites + 1] = { writer = -first, number = second, units = units }
    else
      all[#all + 1] = { start = first, seenAt = second, units = units }
    end
    used = used - units
  end
  if used ~= 0 or seenAt > start then all[#all + 1] = { start = start, seenAt = seenAt, units = used } end
  return lateWrites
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

-- Returns the units in the parts.
local function setHistory(history, openedAt, ends, stretches, lateWrites)
  local total = 0
  for i = #history, ${FIRST + 4}, -1 do history[i] = nil end
  history[${FIRST}], history[${FIRST + 3}] = openedAt, ends
  for _, parts in ipairs({ stretches, lateWrites }) do
    for _, part in ipairs(parts) do
      local at = #history
      history[at + 1], history[at + 2], history[at + 3] = part.start or -part.writer, part.seenAt or part.number, part.units
      total = total + part.units
    end
  end
  return total
end
`;
