import { DAY_MS } from '../common/units.js';
import { LEEWAY_PARTS, QUARTER_HOUR_MS, TERMS_BASE } from './calendar-quota.js';
import type { LuaForm } from './lua-form.js';

/** `used` sets `a` if the count has ended. A stored time is never past its own window, so the next one holds NOW. */
const counter = (
  settings: readonly string[],
  used: string,
  endOfWindow: string,
  keepUntil: string,
  extend = '',
): LuaForm => ({
  settings,
  numbers: ['time', 'count', 'ends', 'since'],
  used,
  charge: `
  if a then state.count, state.ends, state.since = 0, ${endOfWindow}, now end
  ${extend}
  local count = state.count + units
  state.time, state.count, keepUntil = now, count < CEILING and count or CEILING, ${keepUntil}`,
  giveBack: 'if at >= state.since then state.count = math.max(0, state.count - units) end',
});

/** The twin of fixed-window.ts. */
export const FIXED_WINDOW_LUA: LuaForm = counter(
  ['windowMs'],
  `a = now >= state.ends
  used = a and 0 or state.count`,
  'NOW - NOW % limit.windowMs + limit.windowMs',
  'state.ends',
);

export const START_OF_PERIOD =
  'NOW < limit.start and limit.previousStart or NOW < limit.ends and limit.start or limit.ends';
export const END_OF_PERIOD = 'NOW < limit.start and limit.start or NOW < limit.ends and limit.ends or limit.nextEnd';

/**
 * The twin of calendar-quota.ts. Lua knows no time zones, so it is given the boundaries around the caller's time.
 * `b` is the period's nominal length.
 */
const CALENDAR: LuaForm = counter(
  ['previousStart', 'start', 'ends', 'nextEnd'],
  `
  if NOW >= limit.previousStart and NOW < limit.nextEnd then
    local began = ${START_OF_PERIOD}
    local days = (limit.ends - limit.start) / ${DAY_MS}
    b = (days < 4 and 1 or days < 14 and 7 or 30) * ${DAY_MS}
    a = state.ends == 0 or state.ends - b / ${LEEWAY_PARTS} < began and state.time < began
    used = a and 0 or state.count
  end`,
  END_OF_PERIOD,
  `state.ends + (limit.keep > 1 and limit.keep or 1) * (b + b / ${LEEWAY_PARTS})`,
  `state.ends = math.max(state.ends, ${END_OF_PERIOD})`,
);

/** Its short form notes the terms itself. It leaves to the general one a period that must close, or is another calendar's. */
export const CALENDAR_QUOTA_LUA: LuaForm = {
  ...CALENDAR,
  short: {
    numbers: CALENDAR.numbers,
    takesTail: 'length == 5',
    used: `${CALENDAR.used}
    if a and state.count > 0 or not a and (state.since < (${START_OF_PERIOD}) or state.ends ~= (${END_OF_PERIOD})) then used = nil end`,
    charge: `${CALENDAR.charge}
    tail = pack('<d', limit.quota * ${TERMS_BASE} + floor((state.ends - (${START_OF_PERIOD})) / ${QUARTER_HOUR_MS} + 0.5))`,
  },
};
