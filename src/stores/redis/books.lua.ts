import { LEEWAY_PARTS, QUARTER_HOUR_MS, TERMS_BASE } from '../../algorithms/calendar-quota.js';
import { END_OF_PERIOD, START_OF_PERIOD } from '../../algorithms/fixed-window.lua.js';
import { LUA_FORMS } from '../../algorithms/lua.js';
import { bind, FIRST } from '../../algorithms/lua-form.js';
import { ENTITLEMENT_OFFSET, PERIOD_FIELDS, PERIODS_OFFSET } from '../../model/books/format.js';
import { byForm, IS_CALENDAR, IS_COUNTER } from './forms.lua.js';
import { bindBooks } from './grants.lua.js';

const PERIOD_SIZE = PERIOD_FIELDS.length;
const inCalendar = (lua: string): string =>
  bind(lua, 'limit', LUA_FORMS.calendar!.settings, (index) => `limit.setting${index}`);

/** The twin of model/books/keeper.ts and reset.ts. A count's state has its entitlement as `books`. */
export const BOOKS_LUA: string = bindBooks(`
local function inForce(plan, books)
  if NOW >= books.overrideEnd then return plan end
  local limit, quota = { plan = plan, unpack(plan) }, books.amount
  ${byForm((form) => form.resize)}
  if limit.allowance < CEILING then limit.allowance = limit.allowance - limit.quota + quota end
  limit.quota = quota
  return limit
end

local function saveBooks(index, limit, state, at, changedAt)
  local books = state.books
  if ${IS_COUNTER} then catchUp(books, state, at) end
  if changedAt > books.changedAt then books.changedAt = changedAt end
  local ends = keptUntil(books)
  if ends ~= books.keepUntil then books.keepUntil, changes[index] = ends, OUTLIVES_KEY end
  keep(index, state, 0)
end

local function periodIn(state, books)
  local quarters = (state.terms or 0) % ${TERMS_BASE}
  local start = quarters > 0 and state.ends - quarters * ${QUARTER_HOUR_MS} or 0
  return { start, state.ends, quotaIn(state), state.count, books and books.fromGrants or 0, state.time, 0, 0 }
end

local function termsOf(quota, start, ends)
  return quota * ${TERMS_BASE} + (start > 0 and math.min(${TERMS_BASE - 1}, floor((ends - start) / ${QUARTER_HOUR_MS} + 0.5)) or 0)
end

local function rowsOf(numbers, from, size)
  local rows = {}
  for i = from, #numbers, size do rows[#rows + 1] = { unpack(numbers, i, i + size - 1) } end
  return rows
end

local function setRows(numbers, from, rows, count)
  for i = #numbers, from, -1 do numbers[i] = nil end
  for i = 1, count do
    for _, number in ipairs(rows[i]) do numbers[from], from = number, from + 1 end
  end
end

local function periodAt(periods, period)
  local at = 1
  while periods[at] and periods[at][2] > period.ends do at = at + 1 end
  if not periods[at] or periods[at][2] ~= period.ends then table.insert(periods, at, period) end
  return periods[at]
end

local function spendIn(period, books, units, at)
  period.fromGrants = spend(books or NONE, period.quota, period.used, period.fromGrants, units, at)
  period.used = period.used + units
end

local function mergePeriod(periods, period, books, isLater, at, soundAt, isEmptied)
  local ownPeriod = periodAt(periods, period)
  local isAllNew = isEmptied and ownPeriod.changedAt >= soundAt
  local count, seenCount = ownPeriod.used - ownPeriod.late, period.used - period.late
  if period.changedAt > ownPeriod.changedAt or seenCount > count and (isAllNew or period.changedAt == ownPeriod.changedAt) then
    count, ownPeriod.start, ownPeriod.quota, ownPeriod.changedAt = seenCount, period.start, period.quota, period.changedAt
  end
  if period.lateAt > ownPeriod.lateAt then ownPeriod.late, ownPeriod.lateAt = period.late, period.lateAt end
  if isLater then ownPeriod.used, ownPeriod.fromGrants = period.used, period.fromGrants end
  spendIn(ownPeriod, books, math.max(0, count + ownPeriod.late) - ownPeriod.used, at)
end

local function closedOf(index, id)
  local closed = findState(index, id + ${PERIODS_OFFSET})
  return closed and rowsOf(closed, ${FIRST}, ${PERIOD_SIZE}) or {}
end

local function saveClosed(index, id, periods, count, keepUntil)
  local closed = stateOf(index, id + ${PERIODS_OFFSET})
  setRows(closed, ${FIRST}, periods, count)
  keep(index, closed, keepUntil)
end

local function changePeriods(index, limit, state, change, atLeast)
  local periods = closedOf(index, limit.id)
  local most = math.max(limit.keep, atLeast or 0, (periods[1] or state.books) and 1 or 0)
  change(periods)
  local period, _, _, lengthMs = periods[1], usedBy(limit, state, NOW)
  if period and most > 0 then
    local keepMs = math.max(1, limit.keep) * (lengthMs + lengthMs / ${LEEWAY_PARTS})
    saveClosed(index, limit.id, periods, math.min(most, #periods), period.ends + keepMs)
  end
end

local function closeIfOver(index, limit, state)
  if not ${IS_CALENDAR} or state.count == 0 or usedBy(limit, state, NOW) > 0 then return end
  local books = state.books
  changePeriods(index, limit, state, function(periods) mergePeriod(periods, periodIn(state, books)) end)
  state.count = 0
  if books then books.used, books.fromGrants = 0, 0 end
  keep(index, state, 0)
end

local function changeLate(period, books, units, at)
  spendIn(period, books, units, at)
  period.late, period.lateAt = period.late + units, math.max(NOW, period.lateAt + 1)
end

local function refundClosed(index, limit, state, units, at)
  if state.count > 0 and at >= state.since or not findState(index, limit.id + ${PERIODS_OFFSET}) then return end
  changePeriods(index, limit, state, function(periods)
    for _, period in ipairs(periods) do
      if period.start <= at and at < period.ends then
        return changeLate(period, state.books, -math.min(units, period.used), at)
      end
    end
  end)
end

local function addLate(index, limit, state, units, since, ends)
  changePeriods(index, limit, state, function(periods)
    changeLate(periodAt(periods, { 0, ends, limit.quota, 0, 0, 0, 0, 0 }), state.books, units, since)
  end)
end

-- \`charge\`, with all that goes with it. \`since\` is for units that were admitted some time ago.
local function take(index, limit, state, now, units, cost, a, b, since)
  local isCalendar, books, start = ${IS_CALENDAR}, state.books
  if isCalendar then
    start = periodIn(state)[1]
    if a then closeIfOver(index, limit, state) end
  end
  keep(index, state, charge(limit, state, now, units, cost, a, b))
  if since and ${IS_COUNTER} and since < state.since then state.since = since end
  if isCalendar then
    local began = ${inCalendar(START_OF_PERIOD)}
    local isOwnPeriod = state.since >= began and state.ends == (${inCalendar(END_OF_PERIOD)})
    state.terms = termsOf(limit.quota, isOwnPeriod and began or start, state.ends)
  end
  if books then
    local plan = limit.plan
    books.replaced = plan and plan.quota or -1
  end
end

local function resetRecord(index)
  local state, kept = records[index] ~= true and records[index], {}
  while state do
    if state.id > 0 and state.id <= ${ENTITLEMENT_OFFSET} and #state == ${FIRST + 4} then
      local books = findState(index, state.id + ${ENTITLEMENT_OFFSET})
      if books then catchUp(books, state, state.time) end
      if state.count > 0 and state.ends <= NOW then
        local periods = closedOf(index, state.id)
        mergePeriod(periods, periodIn(state, books))
        saveClosed(index, state.id, periods, #periods, state.keepUntil)
      end
      if books then books.changedAt, books.used, books.fromGrants = NOW, 0, 0 end
    elseif state.id > ${PERIODS_OFFSET} or state.id > ${ENTITLEMENT_OFFSET} and state.id < ${2 * ENTITLEMENT_OFFSET} then
      kept[#kept + 1] = state
    end
    state = state.next
  end
  for i, state in ipairs(kept) do state.next = kept[i + 1] or false end
  records[index], blockedUntil[index], changes[index] = kept[1] or false, nil, OUTLIVES_KEY
end
`);
