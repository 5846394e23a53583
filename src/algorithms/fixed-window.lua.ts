/**
 * The twin of fixed-window.ts and calendar-quota.ts. A state is { time, count, end, since }. Lua knows no time
 * zones, so a calendar passes a length of 0 and then the boundaries around the present.
 */
export const FIXED_WINDOW_LUA: string = `function(windowMs, ...)
  local form, boundaries = {}, windowMs == 0 and { ... }

  local function endOfWindow(time)
    if not boundaries then return time - time % windowMs + windowMs end
    for i = 2, #boundaries do
      if boundaries[i - 1] <= time and time < boundaries[i] then return boundaries[i] end
    end
    error('the clocks of Redis and of its caller are more than a calendar period apart', 0)
  end

  function form.used(state, now)
    return now < state[3] and state[2] or 0
  end

  function form.charge(state, now, units)
    if now >= state[3] then state[2], state[3], state[4] = 0, endOfWindow(now), now end
    local count = state[2] + units
    state[1], state[2] = now, count < CEILING and count or CEILING
    return 0
  end

  function form.giveBack(state, now, units, charged, at)
    if at >= state[4] then state[2] = math.max(0, state[2] - units) end
  end

  function form.freeAt(state, target)
    return state[2] > target and state[3] or 0
  end

  -- Fails now, while nothing is charged, and not halfway through a call.
  endOfWindow(NOW)
  return form
end`;
