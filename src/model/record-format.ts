import { emptyState, type State } from '../algorithms/limit.js';

// Every shared store holds a record alike: the version, then each state's id, expiry, length and numbers.
// docs/reference/stored-format.md describes it.
export const FORMAT_VERSION = 1;
export const KEEP_UNTIL_OFFSET = 8;
export const LENGTH_OFFSET = 16;

export const stateBytes = (length: number): number => 20 + 8 * length;

/** A slice of it has its length at once, where an array that grows is copied again and again. */
const BLANK = Array.from({ length: 128 }, () => 0.5);

/** The numbers of the state that starts at `at`. */
export function readState(view: DataView, at: number): State {
  const length = view.getUint32(at + LENGTH_OFFSET, true);
  const state = length > 4 ? (BLANK.slice(0, length) as State) : emptyState();
  for (let i = 0; i < length; i++) state[i] = view.getFloat64(at + stateBytes(i), true);
  return state;
}
