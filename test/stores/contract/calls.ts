/** Makes `count` calls, each after the last has its answer. */
export async function inTurn(count, call) {
  const decisions = [];
  for (let i = 0; i < count; i++) decisions.push(await call(i));
  return decisions;
}

/** Makes `count` calls in one turn of the event loop. */
export const atOnce = (count, call) => Promise.all(Array.from({ length: count }, (_, i) => call(i)));

export const admitted = (decisions) => decisions.filter((decision) => decision.allowed).length;

/** A decision as plain data. */
export const figures = (decision) => ({ ...decision, limits: decision.limits.map((limit) => ({ ...limit })) });
