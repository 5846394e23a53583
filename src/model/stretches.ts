// A counter is the sum of what was charged in each stretch of the store's life, from one restore to the next. A loss
// cuts a stretch short or takes it away, and whoever saw it last knows its figure. So sightings can be put back in any
// order, through any number of losses. `redis/stretches.lua.ts` is the twin of this file.

export interface Stretch {
  readonly start: number;
  readonly seenAt: number;
  /** Below 0 if more was refunded than charged. */
  readonly units: number;
}

export const MAX_STRETCHES = 64;

// A counter's history has when its open stretch began, two zeros and an expiry, then each closed stretch, latest first.
const OPENED_AT = 0;
export const ENDS = 3;
const HEAD_LENGTH = 4;

export const unitsOf = (stretches: readonly Stretch[]): number => stretches.reduce((sum, { units }) => sum + units, 0);

/** What a count of `used` is made of. With no history, it stands for all that happened since `start`. */
export function stretchesOf(history: readonly number[], used: number, seenAt: number, start = 0): Stretch[] {
  const closed: Stretch[] = [];
  for (let i = HEAD_LENGTH; i < history.length; i += 3) {
    closed.push({ start: history[i]!, seenAt: history[i + 1]!, units: history[i + 2]! });
  }
  const open = { start: history[OPENED_AT] ?? start, seenAt, units: used - unitsOf(closed) };
  return open.units === 0 && seenAt <= open.start ? closed : [open, ...closed];
}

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

export const historyOf = (
  openedAt: number,
  ends: number,
  closed: readonly Stretch[],
): [number, 0, 0, number, ...number[]] => [
  openedAt,
  0,
  0,
  ends,
  ...closed.flatMap(({ start, seenAt, units }) => [start, seenAt, units]),
];
