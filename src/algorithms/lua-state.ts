/** In Lua a state is one flat list, which is the cheapest thing to make: the store's three fields, then its numbers. */
const STORE_FIELDS = ['next', 'id', 'keepUntil'];

/** The index of a state's first number. */
export const FIRST: number = STORE_FIELDS.length + 1;

/** Turns `state.name` into an index, for the store's fields and for the numbers that `names` lists in order. */
export function withFields(names: readonly string[], lua: string): string {
  const fields = [...STORE_FIELDS, ...names];
  return lua.replace(/\bstate\.(\w+)/g, (text, name) =>
    fields.includes(name) ? `state[${fields.indexOf(name) + 1}]` : text,
  );
}
