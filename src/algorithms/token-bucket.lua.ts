import type { LuaForm } from './lua-form.js';

/** Lowers what is missing from the bucket, `a` whole units and `b` parts, by `whole` and `parts`. */
const PAY = `
  a, b = a - whole, b - parts
  if b < 0 then a, b = a - 1, b + limit.partsPerUnit end
  if a < 0 then a, b = 0, 0 end`;

const REFILL = `
  local whole, parts = mulDiv(now - state.time, limit.partsPerMs, limit.partsPerUnit)
  a, b = state.whole, state.parts ${PAY}`;

/** The twin of token-bucket.ts. */
export const TOKEN_BUCKET_LUA: LuaForm = {
  settings: ['partsPerMs', 'partsPerUnit', 'capacity', 'fillMs'],
  numbers: ['time', 'whole', 'parts', 'returned'],

  used: `${REFILL}
  used = b > 0 and a + 1 or a`,

  charge: `
  local whole = a + units
  if whole > CEILING then whole = CEILING end
  state.time, state.whole, state.parts = now, whole, b
  -- The store keeps a state a little longer than asked, so this need not be exact.
  local fullIn = (whole * limit.partsPerUnit + b) / limit.partsPerMs
  if state.returned > 0 and fullIn < limit.fillMs then fullIn = limit.fillMs end
  keepUntil, longestLife = now + fullIn, limit.fillMs`,

  resize: `
  if quota > 0 and limit.capacity > 0 then
    limit.partsPerMs = math.max(1, (mulDiv(limit.partsPerMs, quota, limit.capacity)))
  end
  local fillMs, rest = mulDiv(quota, limit.partsPerUnit, limit.partsPerMs)
  limit.capacity, limit.fillMs = quota, quota == 0 and limit.partsPerUnit / 1000 or rest > 0 and fillMs + 1 or fillMs`,
  giveBack: `
  local ahead = math.max(0, math.min(mark - state.returned, limit.capacity - charged))
  local wholePaid, partsPaid = mulDiv(now - math.min(at, state.time), limit.partsPerMs, limit.partsPerUnit)
  local outstanding = ahead + charged - wholePaid
  if outstanding > 0 then
    if outstanding > units then partsPaid = 0 end
    local returned, a, b = math.min(units, outstanding) ${REFILL}
    whole, parts = returned - 1, limit.partsPerUnit - partsPaid ${PAY}
    state.time, state.whole, state.parts, state.returned = now, a, b, state.returned + returned
    keepUntil = now + limit.fillMs
  end`,
};
