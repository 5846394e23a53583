// A release's own code writes the same counts for two clients, and goes on with one. Then it stops, and today's code
// must go on with the other in just the same way.
import { expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../support/programs.js';
import { fileWith } from '../support/rules.js';
import { figuresOf, LIMITS, limitOf, releasedCode, todaysCode } from './code.js';
import { STORES } from './stores.js';

// Ten minutes before a month ends in London.
const START = Date.UTC(2030, 2, 31, 22, 50);
const UPGRADE = START + 5000;
const [STAYS, MOVES] = ['203.0.113.1', '203.0.113.2'];
const PATIENT = { onStoreFailure: 'deny', timeoutMs: 30_000 };
const BANNING = JSON.stringify({
  onStoreFailure: 'deny',
  storeTimeout: '30s',
  rules: ['banned', 'warned'].map((name) => ({
    name,
    match: { path: `/${name}` },
    by: 'ip',
    limits: { ...LIMITS.log, limit: 1 },
    ban: { after: 3, within: '2m', for: '1h' },
  })),
});

async function startProgram(code, server) {
  const time = { now: START };
  const store = await server.open(code, { clock: () => time.now });
  const limiterOf = (name, limits) => code.createLimiter({ name, limits, store, ...PATIENT });
  const limits = Object.entries(LIMITS).map(([name, limit]) => [name, limitOf(code, limit)]);
  const limiters = limits.map(([name, limit]) => limiterOf(name, limit));
  limiters.push(
    limiterOf(
      'all at once',
      [LIMITS.bucket, LIMITS.log, LIMITS.calendar].map((one) => limitOf(code, one)),
    ),
  );
  const [blocking, text] = [limiterOf('blocking', limits[0][1]), limiterOf('text', '100/min')];
  const rules = await code.loadRules(fileWith(BANNING), { store });
  const handle = code.rateLimit({ rules, address: (_, address) => address })(() => new Response());
  async function request(path, address) {
    const request = new Request(`http://api.test/${path}`);
    await handle(request, address);
    return request.rateLimit;
  }

  return {
    close: () => store.close(),
    async write(key) {
      time.now = START;
      await Promise.all(limiters.map((limiter) => limiter.consume(key, 3)));
      time.now += 2500;
      await Promise.all(limiters.map(async (limiter) => limiter.settle(await limiter.consume(key, 4), 2)));
      await Promise.all([blocking.block(key, '5m'), text.consume(key, 30)]);
      for (let i = 0; i < 4; i++) await request('banned', key);
      for (let i = 0; i < 2; i++) await request('warned', key);
    },
    async goOn(key) {
      time.now = UPGRADE;
      const found = await Promise.all(limiters.map((limiter) => limiter.peek(key)));
      const refusals = [await blocking.consume(key)];
      for (const path of ['banned', 'warned', 'warned']) refusals.push(await request(path, key));
      // Text may come to mean another algorithm, but what was used under it is still used.
      const leftOfText = (await text.peek(key)).remaining;
      const later = [];
      for (const pauseMs of [0, 56_000, 60_000, 600_000]) {
        time.now += pauseMs;
        later.push(await Promise.all([...limiters, blocking].map((limiter) => limiter.consume(key, 4))));
      }
      return { found: figuresOf(found), refusals: figuresOf(refusals), leftOfText, later: figuresOf(later) };
    },
  };
}

for (const { name, needs, releases, start } of STORES) {
  describeWith(needs, name, () => {
    test.each(releases)('keeps the counts, blocks and bans that $version stored', async ({ commit }) => {
      const server = await start();
      onTestFinished(() => server.stop());
      const release = await startProgram(await releasedCode(commit), server);
      await release.write(STAYS);
      await release.write(MOVES);
      const expected = await release.goOn(STAYS);
      await release.close();

      const today = await startProgram(await todaysCode(), server);
      onTestFinished(() => today.close());
      expect(await today.goOn(MOVES)).toEqual(expected);
      expect(expected.found.map(({ remaining }) => remaining)).toEqual([4, 5, 35, 7, 6, 3, 20, 1, 4]);
      expect(expected.refusals.map(({ reason }) => reason)).toEqual(['blocked', 'blocked', 'limit', 'blocked']);
      expect(expected.leftOfText).toBe(70);
    });
  });
}
