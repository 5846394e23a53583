import { withFields } from './lua-state.js';

/** The twin of token-bucket.ts. */
export const TOKEN_BUCKET_LUA: string = withFields(
  ['time', 'whole', 'parts', 'returned'],
  `function(partsPerMs, partsPerUnit, capacity, fillMs)
  local form = { longestLife = fillMs }

  -- What is missing from the bucket after more is paid.
  local function after(state, whole, parts)
    whole, parts = state.whole - whole, state.parts - parts
    if parts < 0 then whole, parts = whole - 1, parts + partsPerUnit end
    if whole < 0 then return 0, 0 end
    return whole, parts
  end

  function form.used(state, now)
    local whole, parts = after(state, mulDiv(now - state.time, partsPerMs, partsPerUnit))
    return parts > 0 and whole + 1 or whole, whole, parts
  end

  function form.charge(state, now, units, whole, parts)
    whole = whole + units
    if whole > CEILING then whole = CEILING end
    state.time, state.whole, state.parts = now, whole, parts
    -- The store keeps a state a little longer than asked, so this need not be exact.
    local fullIn = (whole * partsPerUnit + parts) / partsPerMs
    if state.returned > 0 and fullIn < fillMs then fullIn = fillMs end
    return now + fullIn
  end

  function form.giveBack(state, now, units, charged, at, mark)
    local ahead = math.max(0, math.min(mark - state.returned, capacity - charged))
    local wholePaid, partsPaid = mulDiv(now - math.min(at, state.time), partsPerMs, partsPerUnit)
    local outstanding = ahead + charged - wholePaid
    if outstanding <= 0 then return end
    if outstanding > units then partsPaid = 0 end
    local returned = math.min(units, outstanding)
    state.whole, state.parts = select(2, form.used(state, now))
    state.whole, state.parts = after(state, returned - 1, partsPerUnit - partsPaid)
    state.time, state.returned = now, state.returned + returned
    return now + fillMs
  end

  return form
end`,
);
