/** The value below which `share` of the sorted values lie. */
export const percentile = (sorted, share) => sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * share))];

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

const ROUNDS = Symbol('rounds');

/** Each round's value, from figures that `interleave` gave. */
export const roundsOf = (figures, heading) => figures[ROUNDS].map((round) => round[heading]);

/**
 * Measures each contender once a round, each round starting with the next, so that drift in the machine falls
 * on all alike. `measure(name)` gives { [heading]: number }. Returns each contender's medians.
 */
export async function interleave(names, rounds, measure) {
  const samples = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (let i = 0; i < names.length; i++) {
      const name = names[(round + i) % names.length];
      samples[name].push(await measure(name));
    }
  }
  const medians = (runs) => ({
    ...Object.fromEntries(Object.keys(runs[0]).map((key) => [key, median(runs.map((run) => run[key]))])),
    [ROUNDS]: runs,
  });
  return Object.fromEntries(names.map((name) => [name, medians(samples[name])]));
}
