import fc from 'fast-check';
import { expect, it } from 'vitest';
import { CEILING, mulDiv, mulMod } from '../../src/algorithms/exact.js';
import { EXACT_LUA } from '../../src/algorithms/exact.lua.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';

// Every size of number, and quotients that fall just short of a whole one, where doubles round the wrong way.
const number = fc.integer({ min: 1, max: 50 }).chain((bits) => fc.integer({ min: 1, max: 2 ** bits }));
const triples = fc
  .sample(fc.tuple(number, number, number), { seed: 2, numRuns: 1500 })
  .flatMap(([a, b, d]) => [
    [a, b, d],
    [d - 1, d + 1, d],
  ])
  .filter(([a, b, d]) => (BigInt(a) * BigInt(b)) / BigInt(d) < CEILING - 1);
const expected = triples
  .map((triple) => triple.map(BigInt))
  .map(([a, b, d]) => [Number((a * b) / d), Number((a * b) % d)]);

it('multiplies and divides as BigInt does', () => {
  expect(triples.filter(([a, b]) => a * b > 2 ** 53).length).toBeGreaterThan(500);
  expect(triples.map(([a, b, d]) => [mulDiv(a, b, 0, d), mulMod(a, b, d)])).toEqual(expected);
});

it('saturates where the quotient is beyond any count or wait', () => {
  expect([mulDiv(1e15, 1e15, 0, 3), mulDiv(5, 5, 0, 0)]).toEqual([CEILING, CEILING]);
});

describeWith(['redis-server'], 'in Lua', () => {
  it('multiplies and divides as BigInt does', async ({ onTestFinished }) => {
    const redis = await startRedis();
    onTestFinished(() => redis.stop());
    const script = `${EXACT_LUA}
      local results = {}
      for i = 1, #ARGV, 3 do results[#results + 1] = { mulDiv(ARGV[i] + 0, ARGV[i + 1] + 0, ARGV[i + 2] + 0) } end
      return results`;
    expect(await redis.command('EVAL', script, 0, ...triples.flat())).toEqual(expected);
  });
});
