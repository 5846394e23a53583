import { percentile } from './rounds.js';

/** Timing every call would cost the fastest contenders a good part of their speed. A prime, to sample all keys. */
const SAMPLE_EVERY = 61;

/** Long enough for the compiler to finish with the hot code. */
export const WARM_UP_SECONDS = 1.5;

export const clientKeys = (count) =>
  Array.from({ length: count }, (_, i) => `user:${i}`).map((key) => Buffer.from(key).toString());

/** Keeps `inFlight` calls going round the keys for `seconds`. */
export async function drive(call, { keys, inFlight, seconds }) {
  const latencies = [];
  const startedAt = performance.now();
  let calls = 0;
  let isOver = false;
  async function caller() {
    while (!isOver) {
      const key = keys[calls % keys.length];
      if (calls++ % SAMPLE_EVERY !== 0) {
        await call(key);
        continue;
      }
      const calledAt = performance.now();
      await call(key);
      const now = performance.now();
      latencies.push(now - calledAt);
      isOver ||= now - startedAt >= seconds * 1000;
    }
  }
  await Promise.all(Array.from({ length: inFlight }, caller));
  const elapsedMs = performance.now() - startedAt;
  const sorted = Float64Array.from(latencies).sort();
  return {
    calls,
    figures: {
      'per second': (calls * 1000) / elapsedMs,
      'p50 ms': percentile(sorted, 0.5),
      'p99 ms': percentile(sorted, 0.99),
    },
  };
}
