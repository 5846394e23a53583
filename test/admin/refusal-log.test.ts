import { expect, test } from 'vitest';
import { RefusalLog } from '../../src/server/refusal-log.js';

test('a flood of refused clients is logged up to a bound, and afresh in the next minute', () => {
  const lines = [];
  const write = (_, message) => lines.push(message);
  let now = 0;
  const { record } = new RefusalLog({ info: write, warn: write }, () => now);
  const refuse = (key) => record({ rule: { name: 'api' }, key, policy: {} }, 'refused', { reason: 'limit' });
  for (let i = 0; i < 5000; i++) refuse(`ip:${i}`);
  now = 60_000;
  refuse('ip:4999');
  expect(lines.slice(999)).toEqual([
    'client refused',
    'further refusals in this minute are not logged',
    'client refused',
  ]);
});
