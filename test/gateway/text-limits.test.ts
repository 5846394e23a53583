// What a limit written as text means to a client, through the middleware and the gateway.
import { describe, expect, test } from 'vitest';
import { rateLimit } from '../../src/adapters/fetch.js';
import { memoryStore } from '../../src/index.js';
import { inTurn } from '../stores/contract/calls.js';
import { START, startGateway } from './setup.js';

const HOSTS = {
  async middleware(limits) {
    const clock = { now: START };
    const store = memoryStore({ clock: () => clock.now });
    const handle = rateLimit({ limits, store, key: () => 'ann' })(() => new Response());
    async function send() {
      const { status, headers } = await handle(new Request('http://api.test/'));
      return { status, headers: Object.fromEntries(headers) };
    }
    return { clock, send };
  },
  gateway: (limits) => startGateway({ rules: `rules: [{ name: api, limits: ${limits} }]` }),
};

describe.each(Object.entries(HOSTS))('through the %s', (_, start) => {
  const refusals = (responses) => responses.filter(({ status }) => status !== 200);

  test('1000/d admits 600 each night, and is whole a day after one call', async () => {
    const { clock, send } = await start('1000/d');
    for (const hours of [2, 26]) {
      clock.now = START + hours * 3_600_000;
      const responses = await inTurn(600, () => send());
      expect(refusals(responses)).toEqual([]);
      expect(Number(responses[0].headers['x-ratelimit-reset'])).toBe(clock.now / 1000 + 86_400);
    }
  });

  test('1/min admits a call every 63 s', async () => {
    const { clock, send } = await start('1/min');
    const responses = await inTurn(20, () => {
      clock.now += 63_000;
      return send();
    });
    expect(refusals(responses)).toEqual([]);
  });

  test('5/15m has a sixth call wait 900 s', async () => {
    const { send } = await start('5/15m');
    expect((await inTurn(6, () => send())).at(-1).headers['retry-after']).toBe('900');
  });

  test('100/min gives 104 in a minute to a client that obeys only Retry-After', async () => {
    const { clock, send } = await start('100/min');
    await send();
    const times = [];
    for (clock.now += 59_000; clock.now < START + 119_000; ) {
      const { status, headers } = await send();
      if (status === 200) times.push(clock.now);
      else clock.now += 1000 * Number(headers['retry-after']);
    }
    expect(times).toHaveLength(104);
  });
});
