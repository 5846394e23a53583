import { setTimeout as pause } from 'node:timers/promises';
import { percentile } from './rounds.js';

/** Timing every call would cost the fastest contenders a good part of their speed. A prime, to sample all callers. */
const SAMPLE_EVERY = 61;

export const clientKeys = (count, kind = 'user') =>
  Array.from({ length: count }, (_, i) => `${kind}:${i}`).map((key) => Buffer.from(key).toString());

// In a typed array, where V8 need not box a number of 32 bits.
const seed = Int32Array.of(1);

/** Gives keys in no order, the same on every run. In order, a map would be read from the CPU's cache. */
export function keyPicker(keys) {
  return () => {
    seed[0] = Math.imul(seed[0], 1_664_525) + 1_013_904_223;
    return keys[(seed[0] >>> 8) % keys.length];
  };
}

/**
 * Makes every key exist before the clock starts, a few at a time. After one great burst, V8 may put a client's
 * short-lived objects in its old generation, which slows it for good.
 */
export async function callEach(call, keys) {
  for (let i = 0; i < keys.length; i += 50) await Promise.all(keys.slice(i, i + 50).map((key) => call(key)));
}

function figuresOf(calls, latencies, startedAt) {
  const speed = (calls * 1000) / (performance.now() - startedAt);
  const sorted = Float64Array.from(latencies).sort();
  return { 'per second': speed, 'p50 ms': percentile(sorted, 0.5), 'p99 ms': percentile(sorted, 0.99) };
}

/** Keeps `inFlight` calls going on the keys for `seconds`. */
export async function drive(call, { keys, inFlight, seconds }) {
  const nextKey = keyPicker(keys);
  const latencies = [];
  const startedAt = performance.now();
  let calls = 0;
  let isOver = false;
  async function caller() {
    while (!isOver) {
      const key = nextKey();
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
  return { calls, figures: figuresOf(calls, latencies, startedAt) };
}

/**
 * Makes `perSecond` calls a second, whatever comes back. Each is timed from when it was due, so that a stall counts
 * against every call that it held up. That includes up to a millisecond of waiting for Node's timer.
 */
export async function offer(call, { keys, perSecond, seconds }) {
  const nextKey = keyPicker(keys);
  const startedAt = performance.now();
  const timings = [];
  while (timings.length < perSecond * seconds) {
    const dueAt = startedAt + (timings.length * 1000) / perSecond;
    if (dueAt > performance.now()) await pause(1);
    else timings.push(call(nextKey()).then(() => performance.now() - dueAt));
  }
  const latencies = await Promise.all(timings);
  return { calls: latencies.length, latencies, figures: figuresOf(latencies.length, latencies, startedAt) };
}

let isWarm = false;

/** `offer` where the load has a `perSecond`, and otherwise `drive`. */
export async function applyLoad(call, load) {
  if (!load.perSecond) return drive(call, load);
  if (isWarm) return offer(call, load);
  // The first round is the warm-up, in which a low rate would make too few calls for the compiler.
  isWarm = true;
  return drive(call, { ...load, inFlight: 4 });
}
