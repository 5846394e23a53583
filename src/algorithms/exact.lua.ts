import { CEILING } from './exact.js';

/** Lua has only doubles, so a product past 2^52 is built bit by bit, as a quotient and a remainder. */
export const EXACT_LUA: string = `
local floor, CEILING = math.floor, ${CEILING}

-- Returns floor(a * b / d), at most CEILING, and the remainder. It uses no outer variable, which would cost an
-- allocation at each script call.
local function mulDiv(a, b, d)
  local product = a * b
  if product / d >= ${CEILING} then return ${CEILING}, 0 end
  if product < 2 ^ 52 then
    local remainder = product % d
    return (product - remainder) / d, remainder
  end
  if a > b then a, b = b, a end
  local quotient, remainder, stepQuotient, stepRemainder = 0, 0, math.floor(b / d), b % d
  while a > 0 do
    if a % 2 == 1 then
      quotient, remainder, a = quotient + stepQuotient, remainder + stepRemainder, a - 1
      if remainder >= d then quotient, remainder = quotient + 1, remainder - d end
    end
    a, stepQuotient, stepRemainder = a / 2, stepQuotient * 2, stepRemainder * 2
    if stepRemainder >= d then stepQuotient, stepRemainder = stepQuotient + 1, stepRemainder - d end
  end
  return quotient, remainder
end
`;
