// A counter is the sum of what was charged in each stretch of the store's life, from one restore to the next. A loss
// cuts a stretch short or takes it away, and whoever saw it last knows its figure. So sightings can be put back in any
// order, through any number of losses. `redis/stretches.lua.ts` is the twin of this file.
import type { State } from '../algorithms/limit.js';

export interface Stretch {
  readonly start: number;
  readonly seenAt: number;
  /** Below 0 if more was refunded than charged. */
  readonly units: number;
}

/** A numbered write that was made late, and so perhaps for the second time: the store may have lost the first. */
export interface LateWrite {
  readonly writer: number;
  readonly number: number;
  readonly units: number;
}

/** What a count is the sum of. */
export interface Parts {
  readonly stretches: readonly Stretch[];
  readonly lateWrites: readonly LateWrite[];
}

export const MAX_STRETCHES = 64;
/** A longer history takes no more late writes, which then count in the open stretch. */
export const MAX_HISTORY_LENGTH = 512;

// A counter's history has when its open stretch began, two zeros and an expiry. Then come three numbers for each
// closed stretch and each late write, whose writer is negated.
const OPENED_AT = 0;
export const ENDS = 3;
const HEAD_LENGTH = 4;

export const unitsOf = ({ stretches, lateWrites }: Parts): number =>
  [...stretches, ...lateWrites].reduce((sum, { units }) => sum + units, 0);

/** With no history, a count of `used` is one stretch, which stands for all that happened since `start`. */
export function partsOf(history: readonly number[], used: number, seenAt: number, start = 0): Parts {
  const parts = { stretches: [] as Stretch[], lateWrites: [] as LateWrite[] };
  for (let i = HEAD_LENGTH; i < history.length; i += 3) {
    const [first, second, units] = history.slice(i, i + 3) as [number, number, number];
    if (first < 0) parts.lateWrites.push({ writer: -first, number: second, units });
    else parts.stretches.push({ start: first, seenAt: second, units });
  }
  const open = { start: history[OPENED_AT] ?? start, seenAt, units: used - unitsOf(parts) };
  if (open.units !== 0 || seenAt > open.start) parts.stretches.push(open);
  return parts;
}

export const numbersOfWrite = ({ writer, number, units }: LateWrite): number[] => [-writer, number, units];

export const historyOf = (openedAt: number, ends: number, { stretches, lateWrites }: Parts): State => [
  openedAt,
  0,
  0,
  ends,
  ...stretches.flatMap(({ start, seenAt, units }) => [start, seenAt, units]),
  ...lateWrites.flatMap(numbersOfWrite),
];

/** Keeps the latest sighting of each stretch. A count moves its time on as it falls, so at one time the higher is later. */
export function mergeStretches(all: readonly Stretch[]): Stretch[] {
  const kept: Stretch[] = [];
  for (const stretch of [...all].sort((a, b) => b.seenAt - a.seenAt || b.start - a.start || b.units - a.units)) {
    if (stretch.seenAt < (kept.at(-1)?.start ?? Infinity)) kept.push(stretch);
  }
  while (kept.length > MAX_STRETCHES) {
    // The least can have been lost where the gap is the shortest.
    const gaps = kept.slice(1).map(({ seenAt }, i) => kept[i]!.start - seenAt);
    const at = gaps.indexOf(Math.min(...gaps));
    const [later, earlier] = [kept[at]!, kept[at + 1]!];
    kept.splice(at, 2, { start: earlier.start, seenAt: later.seenAt, units: earlier.units + later.units });
  }
  return kept;
}
