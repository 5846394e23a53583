import { bindState, FIRST } from '../../algorithms/lua-form.js';
import { ENTITLEMENT_OFFSET } from '../../model/books/format.js';
import { GUARD_ID } from '../../model/ledger.js';
import { BASELINE_OFFSET, TICK_MS } from '../../model/recovery.js';
import { ENDS, MAX_HISTORY_LENGTH } from '../../model/stretches.js';
import { BOOKS_LUA } from './books.lua.js';
import { byForm, formCode, IS_CALENDAR, IS_COUNTER } from './forms.lua.js';
import { bindBooks, GRANTS_LUA } from './grants.lua.js';
import { doubles, LIMIT_FIELDS } from './input.js';

const step = (name: 'used' | 'charge' | 'giveBack'): string => byForm((form) => bindState(form.numbers, form[name]));

const OPERATIONS = `
local function usedBy(limit, state, now)
  local used, a, b
  ${step('used')}
  if not used then error('the clocks of Redis and of its caller are over a calendar period apart', 0) end
  return used, a, b
end

local function charge(limit, state, now, units, cost, a, b)
  local keepUntil, longestLife
  ${step('charge')}
  return keepUntil, longestLife
end

local function giveBack(limit, state, now, units, charged, at, mark)
  local keepUntil = 0
  ${step('giveBack')}
  return keepUntil
end

${GRANTS_LUA}
${BOOKS_LUA}

-- An item's limit in force, its state, the time for that state, and where the item goes on.
local limits = {}
local function openItem(index, start, at)
  limits[start] = limits[start] or { read(${doubles(LIMIT_FIELDS.length)}, input, start) }
  local limit = limits[start]
  local state = stateOf(index, limit.id)
  if limit.form == ${formCode('log')} then
    if not state.log then openEntries(state, (read('<d', input, at))) end
    at = at + 8
  end
  local books = state.next and findState(index, limit.id + ${ENTITLEMENT_OFFSET})
  if books then
    if ${IS_COUNTER} then catchUp(books, state, state.time) end
    forgetEnded(books)
    limit, state.books = inForce(limit, books), books
  end
  return limit, state, state.time > NOW and state.time or NOW, at
end

-- For the caller's figures, which go by the plan once an override ends.
local function lookUpRoom(limit, state, units)
  local plan = limit.plan
  lookUp(state, limit.allowance - units)
  if plan then lookUp(state, plan.allowance - units) end
end

local function setGuard(index, numbers, keepUntil)
  local state = stateOf(index, ${GUARD_ID})
  for i = math.max(#state - ${FIRST - 1}, #numbers), 1, -1 do state[${FIRST - 1} + i] = numbers[i] end
  state.keepUntil, changes[index], blockedUntil[index] = keepUntil, OUTLIVES_KEY, numbers[1] > NOW and numbers[1] or nil
end

local function block(index, forMs, isBan)
  local ends = forMs > 0 and NOW + forMs or 0
  setGuard(index, { ends, isBan and 1 or 0, 0, 0 }, ends)
end

local function strike(index, limit)
  local state, guard = stateOf(index, ${GUARD_ID}), { 0, 0, 0, NOW + limit.banWithinMs }
  for i = ${FIRST + 3}, #state do
    if state[i] > NOW then guard[#guard + 1] = state[i] end
  end
  if #guard - 3 >= limit.banAfter then block(index, limit.banForMs, true) else setGuard(index, guard, guard[4]) end
end

-- Admits up to \`wanted\` copies of a call, and returns how many. Each item narrows the number on the way down
-- and is charged on the way back, so it is all or nothing. \`struck\` holds the records that may not get a strike.
local function consume(wanted, struck, items, index, start, units, at)
  local limit, state, now, at = openItem(index, start, at)
  local used, a, b = usedBy(limit, state, now)
  local room, books = limit.allowance - used, state.books
  if books then room = math.max(0, used > 0 and room + books.fromGrants or room) + creditOf(books) end
  local fitting = blockedUntil[index] and 0 or room / units
  if fitting < wanted then wanted = fitting < 1 and 0 or floor(fitting) end
  if items > 1 then wanted = consume(wanted, struck, items - 1, read('<ddd', input, at)) end

  if wanted > 0 then
    take(index, limit, state, now, wanted * units, units, a, b)
    if books then saveBooks(index, limit, state, NOW, NOW) end
  elseif struck and limit.banAfter > 0 and fitting < 1 and not blockedUntil[index] and not struck[index] then
    struck[index] = true
    strike(index, limit)
  end
  if state.log then lookUpRoom(limit, state, units) end
  return wanted
end

local function tick(limit, state, now)
  if ${IS_COUNTER} and usedBy(limit, state, now) > 0 and now + ${TICK_MS} < state.ends then state.time = now + ${TICK_MS} end
  return state.time > now and state.time or now
end

local function noteLateWrite(index, limit, writer, number, units)
  local history = findState(index, limit.id + ${BASELINE_OFFSET})
  if units == 0 or not history or NOW >= history[${FIRST + ENDS}] or #history >= ${FIRST - 1 + MAX_HISTORY_LENGTH} then return end
  local at = #history
  history[at + 1], history[at + 2], history[at + 3] = -writer, number, units
end

-- Every state is read on the way down, so a key that cannot be read fails the call before it changes any.
local function adjust(writer, number, isDue, items, index, start, charged, at)
  local limit, state, now, at = openItem(index, start, at)
  local returned, taken, chargedAt, mark, since, ends, at = read('<dddddd', input, at)
  usedBy(limit, state, now)
  if items > 1 then adjust(writer, number, isDue, items - 1, read('<ddd', input, at)) end
  if not isDue then return end
  if ${IS_CALENDAR} then
    if returned + taken > 0 then closeIfOver(index, limit, state) end
    if returned > 0 then refundClosed(index, limit, state, returned, chargedAt) end
    if taken > 0 and NOW >= ends then addLate(index, limit, state, taken, since, ends) end
  end
  local before = usedBy(limit, state, now)
  if writer > 0 and returned > 0 then now = tick(limit, state, now) end

  local keepUntil = returned > 0 and giveBack(limit, state, now, returned, charged, chargedAt, mark) or 0
  local used, a, b = usedBy(limit, state, now)
  if writer > 0 and ends < math.huge and ${IS_COUNTER} then
    noteLateWrite(index, limit, writer, number, used + (NOW < ends and taken or 0) - before)
  end
  if taken > 0 and NOW < ends then take(index, limit, state, now, taken, taken, a, b, since) else keep(index, state, keepUntil) end
  if state.books then saveBooks(index, limit, state, since < NOW and since or NOW, NOW) end
end

-- A reset's items name the lists to delete, where it knows of any. Others are left to expire.
local function administer(isReset, items, index, list, forMs, at)
  if items > 1 then administer(isReset, items - 1, read('<ddd', input, at)) end
  if not isReset then return block(index, forMs) end
  if list > 0 then call('UNLINK', KEYS[RECORD_COUNT + list]) end
  resetRecord(index)
end
`;

/**
 * Makes the changes that apply.ts would. A call is a run of items in the input, one for each limit of each
 * charge: a record's index, a limit, the units, and whatever else the limit or the operation needs.
 */
export const OPERATIONS_LUA: string = bindBooks(OPERATIONS);
