import { EXACT_LUA } from './exact.lua.js';
import { FIXED_WINDOW_LUA } from './fixed-window.lua.js';
import { SLIDING_LOG_LUA } from './sliding-log.lua.js';
import { SLIDING_WINDOW_LUA } from './sliding-window.lua.js';
import { TOKEN_BUCKET_LUA } from './token-bucket.lua.js';

/**
 * The Lua forms, by `Meter.luaForm`. Each is a function of `Meter.luaArguments` that returns the methods of
 * `Meter`. One whose state has a long list sets `hasEntries`, and keeps that list's size as its fourth number.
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
