import { expect, it, onTestFinished, vi } from 'vitest';
import { Policy } from '../../src/model/policy.js';
import { Observers } from '../../src/stores/observers.js';
import { Call } from '../../src/stores/remote/batch.js';
import { Health } from '../../src/stores/remote/health.js';
import { Lane } from '../../src/stores/remote/lane.js';
import { atOnce, inTurn } from '../stores/contract/calls.js';

const CHARGES = [{ policy: new Policy({ scope: 'api', limits: [] }), key: 'a', cost: 1 }];

/** A lane to a server that answers each batch in the next turn. Its ticks come only when the test says. */
function openLane() {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => vi.useRealTimers());
  const sizes = [];
  const transport = {
    ...{ link: { state: 'ready' }, maxBatchWork: 96, maxBatchesInFlight: 10, isPipelined: true, workOf: () => 1 },
    async send({ calls }) {
      sizes.push(calls.length);
      await new Promise(setImmediate);
      for (const call of calls) call.answer('answered');
    },
  };
  const lane = new Lane(transport, new Health('Redis', new Observers()));
  const call = () => new Promise((resolve) => lane.submit(new Call('consume', CHARGES, resolve)));
  return { sizes, call };
}

it.each([
  [1, 1],
  [8, 2],
  [16, 4],
  [64, 32],
])('sends the calls of %i callers who come back together in batches of %i', async (callers, size) => {
  const { sizes, call } = openLane();
  await atOnce(callers, () => inTurn(40, call));
  expect(sizes).toEqual([...Array(16).fill(callers), ...Array((24 * callers) / size).fill(size)]);
});

it('keeps a burst together, beyond the usual load', async () => {
  const { sizes, call } = openLane();
  await inTurn(20, call);
  await atOnce(50, call);
  expect(sizes.slice(20)).toEqual([1, 49]);
});

it('forgets the load once the lane has gone quiet', async () => {
  const { sizes, call } = openLane();
  await atOnce(8, () => inTurn(20, call));
  vi.advanceTimersByTime(10);
  await atOnce(8, call);
  expect(sizes.slice(-2)).toEqual([2, 8]);
});
