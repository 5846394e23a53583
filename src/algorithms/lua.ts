import { EXACT_LUA } from './exact.lua.js';
import { FIXED_WINDOW_LUA } from './fixed-window.lua.js';
import { SLIDING_LOG_LUA } from './sliding-log.lua.js';
import { SLIDING_WINDOW_LUA } from './sliding-window.lua.js';
import { TOKEN_BUCKET_LUA } from './token-bucket.lua.js';

/**
 * The Lua forms, by `Meter.luaForm`. They do only what changes a state, since each step in Lua holds up all of
 * Redis: the caller works out the figures. Each is a function of `Meter.luaArguments` that returns:
 *
 * - `used(state, now)`: the units in use, and up to two values that `charge` would otherwise work out again.
 * - `charge(state, now, units, ...)`: returns the time until which the state must be kept.
 * - `giveBack(state, now, units, charged, at, mark)`: returns the same, if that has grown.
 * - `longestLife`, if each charge makes the state live longer, up to that.
 * - `willFail`, if `used` can only raise an error.
 * - `lookUp(state, target)`, only if the state has a list of entries.
 */
const FORMS: Record<string, string> = {
  bucket: TOKEN_BUCKET_LUA,
  counter: FIXED_WINDOW_LUA,
  sliding: SLIDING_WINDOW_LUA,
  log: SLIDING_LOG_LUA,
};

export const LUA_FORM_NAMES: readonly string[] = Object.keys(FORMS);

/** Defines FORMS, in the order of `LUA_FORM_NAMES`. It expects the time in NOW. */
export const ALGORITHMS_LUA: string = `${EXACT_LUA}\nlocal FORMS = { ${Object.values(FORMS).join(', ')} }`;
