import { GUARD_ID } from '../apply.js';

/**
 * The twin of apply.ts. A charge is { index, record, policy, cost }, with the state of each limit as its list
 * items. Each operation puts five figures for each limit in `out`, and returns the call's status.
 */
export const OPERATIONS_LUA: string = `
local ALLOWED, LIMITED, BLOCKED, FAILED = 0, 1, 2, 3
local out, outCount = {}, 0

local function put(remaining, retryMs, resetMs, at, mark)
  local n = outCount
  out[n + 1], out[n + 2], out[n + 3], out[n + 4], out[n + 5] = remaining, retryMs, resetMs, at, mark
  outCount = n + 5
end

local function timeFor(state)
  return state[1] > NOW and state[1] or NOW
end

local function waitUntil(time, state)
  return time > NOW and time > state[1] and time - NOW or 0
end

local function blockedFor(record)
  local guard = findState(record, ${GUARD_ID})
  return guard and guard[1] > NOW and guard[1] - NOW or 0
end

local function fits(charge)
  local policy = charge.policy
  for i = 1, #policy do
    local limit, state = policy[i], charge[i]
    local used = limit.used(state, state[1] > NOW and state[1] or NOW)
    if used + (limit.isHeld and 1 or charge.cost) > limit.quota then return false end
  end
  return true
end

local function commit(limit, state, units)
  local at = state[1] > NOW and state[1] or NOW
  local mark = units > 0 and limit.charge(state, at, units) or 0
  local remaining, emptyAt = limit.quota - limit.used(state, at), limit.freeAt(state, 0)
  state.keepUntil = limit.keepUntil and limit.keepUntil(state, emptyAt) or emptyAt
  put(remaining > 0 and remaining or 0, 0, emptyAt > at and emptyAt - NOW or 0, at, mark)
end

local function setGuard(charge, numbers, keepUntil)
  local guard = findState(charge.record, ${GUARD_ID}) or addState(charge.record, ${GUARD_ID})
  for i = math.max(#guard, #numbers), 1, -1 do guard[i] = numbers[i] end
  guard.keepUntil, changed[charge.index] = keepUntil, true
end

local function block(charge, forMs)
  local ends = forMs > 0 and NOW + forMs or 0
  setGuard(charge, { ends, 0, 0, 0 }, ends)
  return forMs
end

local function strike(charge)
  local policy = charge.policy
  local guard = { 0, 0, 0, NOW + policy.banWithinMs }
  for i, lapsesAt in ipairs(findState(charge.record, ${GUARD_ID}) or {}) do
    if i > 1 and lapsesAt > NOW then guard[#guard + 1] = lapsesAt end
  end
  if #guard - 3 >= policy.banAfter then return block(charge, policy.banForMs) end
  setGuard(charge, guard, NOW + policy.banWithinMs)
  return 0
end

local function report(charges, count, isRefusal)
  local status = ALLOWED
  for c = 1, count do
    local charge = charges[c]
    local policy, blockedMs = charge.policy, blockedFor(charge.record)
    if isRefusal and policy.banAfter > 0 and blockedMs == 0 and not fits(charge) then blockedMs = strike(charge) end
    for i = 1, #policy do
      local limit, state = policy[i], charge[i]
      local room = limit.quota - (limit.isHeld and 1 or charge.cost)
      local retryMs = math.max(blockedMs, room < 0 and math.huge or waitUntil(limit.freeAt(state, room), state))
      local resetMs = math.max(blockedMs, waitUntil(limit.freeAt(state, 0), state))
      put(blockedMs > 0 and 0 or math.max(0, limit.quota - limit.used(state, timeFor(state))), retryMs, resetMs, -1, 0)
      if retryMs > 0 and status == ALLOWED then status = LIMITED end
    end
    if blockedMs > 0 then status = BLOCKED end
  end
  return status
end

local function consume(charges, count)
  for c = 1, count do
    if blockedFor(charges[c].record) > 0 or not fits(charges[c]) then return report(charges, count, true) end
  end
  for c = 1, count do
    local charge = charges[c]
    local policy = charge.policy
    for i = 1, #policy do commit(policy[i], charge[i], policy[i].isHeld and 1 or charge.cost) end
    changed[charge.index] = true
  end
  return ALLOWED
end

local function adjust(charges, count)
  for c = 1, count do
    local charge = charges[c]
    for i, limit in ipairs(charge.policy) do
      local state, giveBack, take, at, mark = charge[i], unpack(charge.adjustments[i])
      if giveBack > 0 then limit.giveBack(state, timeFor(state), giveBack, limit.isHeld and 1 or charge.cost, at, mark) end
      commit(limit, state, take)
    end
    changed[charge.index] = true
  end
  return ALLOWED
end

-- In the order of OPERATION_CODES.
local OPERATIONS = {
  consume,
  function(charges, count) return report(charges, count, false) end,
  function(charges, count) return report(charges, count, true) end,
  adjust,
  function(charges, count)
    for c = 1, count do block(charges[c], charges[c].cost) end
    return ALLOWED
  end,
  function(charges, count)
    for c = 1, count do changed[charges[c].index] = true end
    return ALLOWED
  end,
}
`;
