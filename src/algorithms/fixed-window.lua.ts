import { withFields } from './lua-state.js';

/**
 * The twin of fixed-window.ts and calendar-quota.ts. Lua knows no time zones, so a calendar passes a length
 * of 0 and then the boundaries around the present.
 */
export const FIXED_WINDOW_LUA: string = withFields(
  ['time', 'count', 'ends', 'since'],
  `function(windowMs, ...)
  local form, currentEnd = {}, windowMs > 0 and NOW - NOW % windowMs + windowMs
  for i = 2, select('#', ...) do
    local starts, ends = select(i - 1, ...)
    if starts <= NOW and NOW < ends then currentEnd = ends end
  end

  form.willFail = not currentEnd

  function form.used(state, now)
    if not currentEnd then error('the clocks of Redis and of its caller are over a calendar period apart', 0) end
    return now < state.ends and state.count or 0
  end

  -- A stored time is never past its own window, so a window that has ended is followed by the current one.
  function form.charge(state, now, units)
    if now >= state.ends then state.count, state.ends, state.since = 0, currentEnd, now end
    local count = state.count + units
    state.time, state.count = now, count < CEILING and count or CEILING
    return state.ends
  end

  function form.giveBack(state, now, units, charged, at)
    if at >= state.since then state.count = math.max(0, state.count - units) end
  end

  return form
end`,
);
