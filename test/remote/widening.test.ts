// How many batches a lane keeps in flight. The server is simulated, since the result depends on exact timing.
import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { Policy } from '../../src/model/policy.js';
import { Observers } from '../../src/stores/observers.js';
import { Call } from '../../src/stores/remote/batch.js';
import { Health } from '../../src/stores/remote/health.js';
import { Lane } from '../../src/stores/remote/lane.js';

const CHARGES = [{ policy: new Policy({ scope: 'api', limits: [], timeoutMs: 250 }), key: 'a', cost: 1 }];

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Lanes to one server, which takes `batchMs` over each batch and whose replies travel for `distanceMs`. */
function simulate(laneCount, server) {
  const seen = { answered: 0, failed: 0, longestMs: 0 };
  let freeAt = 0;
  const transport = {
    ...{ maxBatchWork: 20, maxBatchesInFlight: 10, isPipelined: true, workOf: () => 1 },
    link: { state: 'ready', reconnect() {} },
    async send({ calls }) {
      freeAt = Math.max(freeAt, Date.now()) + server.batchMs;
      await new Promise((resolve) => setTimeout(resolve, freeAt - Date.now() + server.distanceMs));
      for (const call of calls) call.answer('decided');
    },
  };
  const lanes = Array.from({ length: laneCount }, () => new Lane(transport, new Health('Redis', new Observers())));
  function submit(count) {
    const startedAt = Date.now();
    const note = (outcome) => {
      seen[outcome === 'decided' ? 'answered' : 'failed']++;
      seen.longestMs = Math.max(seen.longestMs, Date.now() - startedAt);
    };
    for (const lane of lanes) for (let i = 0; i < count; i++) lane.submit(new Call('consume', CHARGES, note));
  }
  async function keepSubmitting(perSecond, seconds) {
    for (let i = 0; i < 200 * seconds; i++) {
      submit(perSecond / 200);
      await vi.advanceTimersByTimeAsync(5);
    }
  }
  return { seen, submit, keepSubmitting };
}

it.each([0, 100, 200])('keeps up with a server whose distance goes from %i to 200 ms', async (distanceMs) => {
  const server = { batchMs: 0, distanceMs };
  const { seen, keepSubmitting } = simulate(1, server);
  await keepSubmitting(2000, 2);
  server.distanceMs = 200;
  await keepSubmitting(2000, 6);
  await vi.advanceTimersByTimeAsync(1000);
  expect(seen).toMatchObject({ answered: 16_000, failed: 0 });
  expect(seen.longestMs).toBeLessThan(1000);
});

it.each([4, 8])('lets a burst wait its turn at a server that %i processes keep busy', async (processes) => {
  const { seen, submit } = simulate(processes, { batchMs: 2, distanceMs: 0 });
  submit(4000);
  await vi.advanceTimersByTimeAsync(5000);
  expect(seen).toMatchObject({ answered: processes * 4000, failed: 0 });
});
