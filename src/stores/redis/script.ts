import { createHash } from 'node:crypto';
import { ALGORITHMS_LUA } from '../../algorithms/lua.js';
import type { Operation } from '../command.js';
import { OPERATIONS_LUA } from './operations.lua.js';
import { RECORDS_LUA } from './records.lua.js';

export const OPERATION_CODES: Record<Operation, number> = {
  consume: 1,
  peek: 2,
  refuse: 3,
  adjust: 4,
  block: 5,
  reset: 6,
};

/** Decides one batch. codec.ts describes its arguments and its reply. */
export const SCRIPT: string = `
local pack, read, format = struct.pack, struct.unpack, string.format
local input = ARGV[1]
local NOW, RECORD_COUNT, policyCount, position = read('<ddd', input)
local CLOCK_IS_INJECTED = NOW >= 0
if not CLOCK_IS_INJECTED then
  local time = redis.call('TIME')
  NOW = time[1] * 1000 + math.floor(time[2] / 1000)
end
${ALGORITHMS_LUA}
${RECORDS_LUA}
${OPERATIONS_LUA}

local policies = {}
for p = 1, policyCount do
  local policy, limitCount = {}, 0
  policy.banAfter, policy.banWithinMs, policy.banForMs, limitCount, position = read('<dddd', input, position)
  for i = 1, limitCount do
    local form, id, quota, isHeld, argumentCount, at = read('<ddddd', input, position)
    local built, limit = pcall(FORMS[form], unpack({ read('<' .. string.rep('d', argumentCount), input, at) }, 1, argumentCount))
    if not built then limit = { problem = limit } end
    limit.id, limit.quota, limit.isHeld = id, quota, isHeld == 1
    policy[i], position = limit, at + 8 * argumentCount
  end
  policies[p] = policy
end

-- The tables of charges are used again for each call.
local charges, statusAt = {}, 0

local function readCharge(charge, operation, index, policy, cost, at)
  if operation == ${OPERATION_CODES.reset} then records[index] = { count = 0 } end
  local record = records[index] or recordAt(index)
  charge.index, charge.record, charge.policy, charge.cost = index, record, policy, cost
  if operation == ${OPERATION_CODES.adjust} then charge.adjustments = {} end
  for i = 1, #policy do
    local limit = policy[i]
    if limit.problem then error(limit.problem, 0) end
    local state = findState(record, limit.id) or addState(record, limit.id)
    if limit.hasEntries then
      local list
      list, at = read('<d', input, at)
      state.entries = state.entries or openEntries(KEYS[RECORD_COUNT + list], state)
    end
    if operation == ${OPERATION_CODES.adjust} then charge.adjustments[i], at = { read('<dddd', input, at) }, at + 32 end
    charge[i] = state
  end
  return at
end

local function runCalls()
  while position <= #input do
    local length, operation, count, index, policy, cost, at = read('<dddddd', input, position)
    position, statusAt, outCount = position + 8 * length, outCount + 1, outCount + 1
    for c = 1, count do
      if c > 1 then index, policy, cost, at = read('<ddd', input, at) end
      charges[c] = charges[c] or {}
      at = readCharge(charges[c], operation, index, policies[policy], cost, at)
    end
    out[statusAt] = OPERATIONS[operation](charges, count)
  end
end

-- A call that fails does so while its keys are read, before it changes anything. The rest carry on.
local problem = ''
while true do
  local finished, cause = pcall(runCalls)
  if finished then break end
  out[statusAt], outCount, problem = FAILED, statusAt, type(cause) == 'table' and cause.err or tostring(cause)
end
saveChanged()
out[outCount + 1] = NOW
return { packDoubles(out, outCount + 1), problem }
`;

export const SCRIPT_SHA: string = createHash('sha1').update(SCRIPT).digest('hex');
