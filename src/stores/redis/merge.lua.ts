import { FOREVER } from '../../algorithms/books.js';
import { FIRST } from '../../algorithms/lua-form.js';
import {
  ENTITLEMENT_OFFSET,
  encodeEntitlement,
  MAX_GRANTS,
  newEntitlement,
  PERIOD_FIELDS,
} from '../../model/books/format.js';
import { IS_CALENDAR, IS_COUNTER } from './forms.lua.js';
import { bindBooks, FIRST_GRANT, GRANT_SIZE } from './grants.lua.js';

/** The twin of model/books/merge.ts, and of `Bookkeeper.amend`. Here grants are rows, each a list. */
export const MERGE_LUA: string = bindBooks(`
local function placeOf(rows, id)
  for at, row in ipairs(rows) do
    if row.id == id then return at, row end
  end
end

-- Gives the place of the first grant that is spent after it.
local function insert(rows, row)
  local known = placeOf(rows, row.id)
  if known then table.remove(rows, known) elseif #rows >= ${MAX_GRANTS} then return #rows + 1 end
  local at = #rows + 1
  while at > 1 and rows[at - 1][3] > row.expiresAt do at = at - 1 end
  table.insert(rows, at, row)
  return at + 1
end

local function mergeChange(books, rows, seen, seenRows)
  if seen.setAt > 0 then
    books.amount, books.overrideEnd = seen.amount, math.min(${FOREVER}, NOW + seen.overrideEnd)
    books.setAt = math.max(NOW, books.setAt + 1)
  end
  for _, row in ipairs(seenRows) do
    local _, ownRow = placeOf(rows, row.id)
    if ownRow and row.revoked == 1 then
      ownRow.revoked, ownRow.touchedAt = 1, NOW
    elseif not ownRow or ownRow.units == 0 then
      row.expiresAt, row.touchedAt = math.min(${FOREVER}, NOW + row.expiresAt), NOW
      for at = insert(rows, row), #rows do
        local row = rows[at]
        row.recent = 0
      end
    end
  end
end

local function mergeSighting(books, rows, seen, seenRows, seenAt, soundAt)
  local known, isAllNew = {}, books.createdAt >= soundAt
  for _, row in ipairs(rows) do known[row.id] = row end
  local knownTo = math.max(books.restoredTo, isAllNew and 0 or books.changedAt)
  local isLater = seenAt > knownTo or seenAt == knownTo and seen.used > books.used
  for _, row in ipairs(seenRows) do isLater = isLater or row.spent > 0 and not known[row.id] end

  if seen.setAt > books.setAt then books.amount, books.overrideEnd, books.setAt = seen.amount, seen.overrideEnd, seen.setAt end
  if isLater then
    books.replaced, books.ends, books.used, books.fromGrants = seen.replaced, seen.ends, seen.used, seen.fromGrants
    books.restoredTo = seenAt
    for _, row in ipairs(rows) do
      if isAllNew and row.touchedAt >= soundAt then row.spent, row.recent = 0, 0 end
    end
  end
  for _, row in ipairs(seenRows) do
    local ownRow = known[row.id]
    if not ownRow or ownRow.units == 0 then
      if ownRow then row.revoked = 1 end
      insert(rows, row)
    elseif row.units > 0 then
      ownRow.revoked = math.max(ownRow.revoked, row.revoked)
      if isLater then ownRow.spent, ownRow.recent = row.spent, row.recent end
    end
  end
  return isLater
end

local function readAmendment(at)
  local seenAt, seenLength, periodsLength, at = read('<ddd', input, at)
  local seen, periods = { false, 0, 0 }, {}
  for i = 1, seenLength do seen[${FIRST - 1} + i], at = read('<d', input, at) end
  for i = 1, periodsLength do periods[i], at = read('<d', input, at) end
  return { seenAt, seenLength > 0 and seen, rowsOf(periods, 1, ${PERIOD_FIELDS.length}) }, at
end

-- \`soundAt\` and \`restoreCount\` come with a sighting.
local function amend(index, limit, state, amendment, soundAt, isEmptied, restoreCount)
  local plan, seenAt, seen, periods = limit.plan or limit, unpack(amendment)
  if soundAt then closeIfOver(index, limit, state) end
  local ownPeriod, closed = periodIn(state), {}
  local terms = ownPeriod
  for _, period in ipairs(periods) do
    if period.ends <= NOW then
      closed[#closed + 1] = period
    elseif ownPeriod.used == 0 or ownPeriod.quota < 0 or period.changedAt > ownPeriod.changedAt then
      terms = period
    end
  end

  local books, isLater = state.books
  if seen and not books then
    local id = limit.id + ${ENTITLEMENT_OFFSET}
    books = stateOf(index, id, { false, id, 0, ${encodeEntitlement(newEntitlement(0)).join(', ')} })
    books.createdAt, state.books = NOW, books
    if ${IS_COUNTER} then catchUp(books, state, state.time) end
  end
  if seen then
    local rows, seenRows = rowsOf(books, ${FIRST_GRANT}, ${GRANT_SIZE}), rowsOf(seen, ${FIRST_GRANT}, ${GRANT_SIZE})
    if seenAt == 0 then mergeChange(books, rows, seen, seenRows) else isLater = mergeSighting(books, rows, seen, seenRows, seenAt, soundAt) end
    setRows(books, ${FIRST_GRANT}, rows, #rows)
    limit = inForce(plan, books)
  end
  if ${IS_CALENDAR} and (#closed > 0 or isLater) then
    changePeriods(index, limit, state, function(stored)
      local isSeen = {}
      for _, period in ipairs(closed) do isSeen[period.ends] = true end
      for _, period in ipairs(stored) do
        if isLater and period.ends > seenAt and not isSeen[period.ends] then
          closed[#closed + 1] = { 0, period.ends, period.quota, 0, 0, 0, 0, 0 }
        end
      end
      for _, period in ipairs(closed) do mergePeriod(stored, period, books, isLater, seenAt, soundAt, isEmptied) end
    end, #closed)
  end

  if restoreCount then restoreCount(limit) end
  local period = terms
  if ${IS_CALENDAR} and state.count > 0 and period.quota >= 0 and seenAt > 0 then
    state.terms = termsOf(period.quota, period.start, state.ends)
    keep(index, state, 0)
  end
  if books then saveBooks(index, limit, state, seenAt > 0 and seenAt or NOW, soundAt and 0 or NOW) end
  return limit
end
`);
