/**
 * An algorithm's twin in Lua. It does only what changes a state, since each step in Lua holds up all of Redis: the
 * caller works out the figures. It is written as statements and not as functions, which Lua would build again at each
 * call. They may use `limit.NAME`, `state.NAME`, Redis's time `NOW`, and `now`, which is never before the state's time.
 */
export interface LuaForm {
  /** The names of `Meter.luaArguments`: at most four. */
  readonly settings: readonly string[];
  /** The names of the state's first numbers. */
  readonly numbers: readonly string[];
  /** Sets `used`, or leaves it nil if it cannot tell. It may leave `a` and `b` for `charge`. */
  readonly used: string;
  /**
   * Takes `units`, for calls of `cost` each, and sets `keepUntil`. If each charge makes the state live longer, it also
   * sets `longestLife`.
   */
  readonly charge: string;
  /** Gives back up to `units` of `charged`, which were stamped with `at` and `mark`. It may set `keepUntil`. */
  readonly giveBack: string;
  /** Changes the settings that follow from the limit's amount, for an override to `quota`. */
  readonly resize?: string;
  /** For a state that can grow: the same steps for when it has just four numbers. */
  readonly short?: Pick<LuaForm, 'numbers' | 'used' | 'charge'> & {
    /** Lua for whether they also take a longer state, of `length`. Its other numbers are packed in the string `tail`. */
    readonly takesTail?: string;
  };
  /** Whether the state has a list of entries, which the store keeps apart. */
  readonly hasEntries?: boolean;
}

/** A state that is a table is one flat list, the cheapest thing to make: these fields, then its numbers. */
const STORE_FIELDS: readonly string[] = ['next', 'id', 'keepUntil'];

/** The index of a state's first number. */
export const FIRST: number = STORE_FIELDS.length + 1;

/** Replaces `owner.NAME` by the place of each of `names`, which count from 1. By default that is an index of `owner`. */
export function bind(
  lua: string,
  owner: string,
  names: readonly string[],
  placeOf: (index: number) => string = (index) => `${owner}[${index}]`,
): string {
  return lua.replace(new RegExp(`\\b${owner}\\.(\\w+)`, 'g'), (text, name) =>
    names.includes(name) ? placeOf(names.indexOf(name) + 1) : text,
  );
}

/** Binds `state.NAME` for a state that is a table. */
export const bindState = (numbers: readonly string[], lua: string): string =>
  bind(lua, 'state', [...STORE_FIELDS, ...numbers]);
