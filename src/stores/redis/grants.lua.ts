import { FOREVER } from '../../algorithms/books.js';
import { TERMS_BASE } from '../../algorithms/calendar-quota.js';
import { REMEMBER_ENDED_MS } from '../../algorithms/grants.js';
import { bind, bindState, FIRST } from '../../algorithms/lua-form.js';
import { GRANT_FIELDS, HEAD_FIELDS, PERIOD_FIELDS } from '../../model/books/format.js';
import { LIMIT_FIELDS } from './input.js';

export const FIRST_GRANT: number = FIRST + HEAD_FIELDS.length;
export const GRANT_SIZE: number = GRANT_FIELDS.length;

/** `books` is an entitlement's state, and `grant` the one of its grants that starts at `g`. Other rows are lists. */
export function bindBooks(lua: string): string {
  let bound = bindState(['time', 'count', 'ends', 'since', 'terms'], lua);
  for (const owner of ['limit', 'plan']) bound = bind(bound, owner, LIMIT_FIELDS);
  for (const owner of ['books', 'seen']) bound = bind(bound, owner, ['next', 'id', 'keepUntil', ...HEAD_FIELDS]);
  for (const owner of ['period', 'ownPeriod']) bound = bind(bound, owner, PERIOD_FIELDS);
  for (const owner of ['row', 'ownRow']) bound = bind(bound, owner, GRANT_FIELDS);
  return bind(bound, 'grant', GRANT_FIELDS, (index) => `books[g + ${index - 1}]`);
}

export const EACH_GRANT: string = `for g = ${FIRST_GRANT}, #books, ${GRANT_SIZE} do`;
export const leftAt = (time: string): string =>
  `(grant.revoked == 0 and ${time} < grant.expiresAt and grant.units - grant.spent or 0)`;
const REMEMBERED_UNTIL = `math.max(grant.touchedAt, ${leftAt('0')} > 0 and grant.expiresAt or 0) + ${REMEMBER_ENDED_MS}`;

/** The twin of algorithms/grants.ts, and of `catchUp`. */
export const GRANTS_LUA: string = bindBooks(`
local function putBack(books, owed, isRecent)
  local returned = 0
  for g = #books - ${GRANT_SIZE - 1}, ${FIRST_GRANT}, -${GRANT_SIZE} do
    local units = math.min(owed - returned, isRecent and grant.recent or grant.spent)
    grant.spent, grant.recent, returned = grant.spent - units, math.max(0, grant.recent - units), returned + units
  end
  return returned
end

local function spend(books, quota, used, fromGrants, units, at)
  local overLimit = quota < 0 and -math.huge or used - fromGrants - quota
  if units < 0 then
    local owed = math.max(0, math.min(fromGrants, -units - math.max(0, overLimit)))
    local returned = putBack(books, owed, true)
    return math.min(fromGrants - returned - putBack(books, owed - returned, false), used + units)
  end
  local wanted = overLimit < 0 and units + overLimit or units
  ${EACH_GRANT}
    if wanted <= 0 then break end
    local drawn = math.min(wanted, ${leftAt('at')})
    if drawn > 0 then
      grant.spent, grant.recent, grant.touchedAt = grant.spent + drawn, grant.recent + drawn, math.max(grant.touchedAt, at)
      wanted, fromGrants = wanted - drawn, fromGrants + drawn
    end
  end
  return fromGrants
end

local function quotaIn(state)
  return (state.terms or 0) > 0 and floor(state.terms / ${TERMS_BASE}) or -1
end

local function catchUp(books, state, at)
  if state.ends == 0 or books.ends <= state.since then books.used, books.fromGrants = 0, 0 end
  if state.count ~= books.used then
    books.fromGrants = spend(books, quotaIn(state), books.used, books.fromGrants, state.count - books.used, at)
  end
  books.used, books.ends = state.count, state.ends
end

local function creditOf(books)
  local credit = 0
  ${EACH_GRANT} credit = credit + ${leftAt('NOW')} end
  return credit
end

local function forgetEnded(books)
  local to = ${FIRST_GRANT}
  ${EACH_GRANT}
    if ${REMEMBERED_UNTIL} > NOW then
      if to < g then for i = 0, ${GRANT_SIZE - 1} do books[to + i] = books[g + i] end end
      to = to + ${GRANT_SIZE}
    end
  end
  for i = #books, to, -1 do books[i] = nil end
end

local function keptUntil(books)
  local ends = books.setAt > 0 and books.overrideEnd + ${REMEMBER_ENDED_MS} or 0
  ${EACH_GRANT} ends = math.max(ends, ${REMEMBERED_UNTIL}) end
  return math.min(ends, ${FOREVER})
end
`);
