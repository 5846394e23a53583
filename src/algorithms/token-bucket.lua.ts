/** The twin of token-bucket.ts. A state is { time, whole, parts, returned }. */
export const TOKEN_BUCKET_LUA: string = `function(partsPerMs, partsPerUnit, capacity, fillMs)
  local form = {}

  local function pay(state, whole, parts)
    whole, parts = state[2] - whole, state[3] - parts
    if parts < 0 then whole, parts = whole - 1, parts + partsPerUnit end
    if whole < 0 then whole, parts = 0, 0 end
    state[2], state[3] = whole, parts
  end

  local function refill(state, now)
    if now == state[1] then return end
    pay(state, mulDiv(now - state[1], partsPerMs, 0, partsPerUnit))
    state[1] = now
  end

  function form.used(state, now)
    local whole, headStart = state[2], 0
    if state[3] > 0 then whole, headStart = whole + 1, partsPerUnit - state[3] end
    if whole == 0 or now == state[1] then return whole end
    whole = whole - mulDiv(now - state[1], partsPerMs, headStart, partsPerUnit)
    return whole > 0 and whole or 0
  end

  function form.charge(state, now, units)
    refill(state, now)
    local ahead = state[2]
    state[2] = ahead + units < CEILING and ahead + units or CEILING
    return ahead + state[4]
  end

  function form.giveBack(state, now, units, charged, at, mark)
    local ahead = math.max(0, math.min(mark - state[4], capacity - charged))
    local wholePaid, partsPaid = mulDiv(now - math.min(at, state[1]), partsPerMs, 0, partsPerUnit)
    local outstanding = ahead + charged - wholePaid
    if outstanding <= 0 then return end
    if outstanding > units then partsPaid = 0 end
    local returned = math.min(units, outstanding)
    refill(state, now)
    pay(state, returned - 1, partsPerUnit - partsPaid)
    state[4] = state[4] + returned
  end

  function form.freeAt(state, target)
    local excess = state[2] - target
    if excess < 0 or excess + state[3] == 0 then return 0 end
    return state[1] + mulDiv(excess, partsPerUnit, state[3] + partsPerMs - 1, partsPerMs)
  end

  function form.keepUntil(state, emptyAt)
    return state[4] > 0 and math.max(emptyAt, state[1] + fillMs) or emptyAt
  end

  return form
end`;
