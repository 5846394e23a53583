import { pathToFileURL } from 'node:url';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { loadRules, RulesError } from '../../src/config/index.js';
import { memoryStore } from '../../src/index.js';
import { enforce } from '../../src/rules/enforce.js';
import { digest, factsOf, fileWith, START } from '../support/rules.js';

const FILE = fileWith(`
clients: { keys: [{ id: listed, sha256: ${digest('listed-key')} }] }
rules: [{ name: api, limits: 1/min, overrides: [{ tier: pro, limits: 100/min }] }]
`);

afterEach(() => vi.useRealTimers());

test('it rejects with every mistake', async () => {
  const error = await loadRules(fileWith('rules: []\nstor: x\ncontakt: y')).catch((error) => error);
  expect(error).toBeInstanceOf(RulesError);
  expect(error.mistakes.map(({ line, remedy }) => [line, remedy])).toEqual([
    [2, 'Did you mean store?'],
    [3, 'Did you mean contact?'],
  ]);
  await expect(loadRules(FILE, { lookup() {} })).rejects.toThrow('lookupKey');
});

test('it closes only a store of its own', async () => {
  const [own, borrowing] = [await loadRules(pathToFileURL(FILE)), await loadRules(FILE, { store: memoryStore() })];
  const closings = [own, borrowing].map(({ store }) => vi.spyOn(store, 'close'));
  await Promise.all([own.close(), borrowing.close()]);
  expect(closings.map(({ mock }) => mock.calls.length)).toEqual([1, 0]);
});

test('onOutcome hears each rule', async () => {
  const reports = [];
  const rules = await loadRules(FILE, { onOutcome: (report) => reports.push(report) });
  for (let i = 0; i < 2; i++) enforce(rules, rules.demandFor(factsOf()));
  const call = { rule: 'api', key: 'ip:203.0.113.7', cost: 1, source: 'store' };
  expect(reports).toEqual([
    { ...call, outcome: 'allowed' },
    { ...call, outcome: 'refused', reason: 'limit' },
  ]);
});

describe('lookupKey', () => {
  async function withLookup(lookUp, lookupCache = undefined) {
    const time = { now: START };
    const events = [];
    const lookupKey = vi.fn(lookUp);
    const rules = await loadRules(FILE, {
      lookupKey,
      lookupCache,
      clock: () => time.now,
      onEvent: (event) => events.push(event),
    });
    async function planOf(key) {
      const {
        charges: [charge],
      } = await rules.demandFor(factsOf('/', { headers: { 'x-api-key': key } }));
      return `${charge.key} ${charge.policy.limits[0].quota}`;
    }
    return { time, events, planOf, asked: () => lookupKey.mock.calls.flat() };
  }
  const database = async (key) => (key.startsWith('real') ? { id: key.length, tier: 'pro' } : null);

  test('is asked once a minute for each key that the file lacks', async () => {
    const { time, planOf, asked } = await withLookup(database);
    const keys = ['real', 'real', 'fake', 'fake', 'listed-key'];
    const plans = ['client:4 100', 'client:4 100', 'ip:203.0.113.7 1', 'ip:203.0.113.7 1', 'client:listed 1'];
    expect(await Promise.all(keys.map(planOf))).toEqual(plans);
    time.now += 59_999;
    expect(await Promise.all(keys.map(planOf))).toEqual(plans);
    expect(asked()).toEqual(['real', 'fake']);
    time.now += 1;
    await planOf('real');
    expect(asked()).toEqual(['real', 'fake', 'real']);
  });

  test('has a bounded cache, from which made-up keys do not push real ones', async () => {
    const { planOf, asked } = await withLookup(database, { maxKeys: 2 });
    for (const key of ['real1', 'a', 'b', 'c', 'real1', 'a', 'real2', 'real3', 'real1']) await planOf(key);
    expect(asked()).toEqual(['real1', 'a', 'b', 'c', 'a', 'real2', 'real3', 'real1']);
  });

  test('keeps its last answer while it fails, and reports without the key', async () => {
    let isDown = false;
    const { time, events, planOf } = await withLookup((key) =>
      isDown ? Promise.reject(new Error(`no row for ${key}`)) : database(key),
    );
    await planOf('real');
    isDown = true;
    time.now += 60_000;
    expect([await planOf('real'), await planOf('real'), await planOf('real-new')]).toEqual([
      'client:4 100',
      'client:4 100',
      'ip:203.0.113.7 1',
    ]);
    expect(events.map(({ type, error }) => `${type} ${error.message}`)).toEqual(
      Array(2).fill('lookup-error lookupKey failed: no row for …'),
    );
  });

  test('has two seconds to answer, and at most 1,000 questions open', async () => {
    const { planOf, asked } = await withLookup(() => new Promise(() => {}));
    vi.useFakeTimers();
    const plans = Promise.all(Array.from({ length: 1500 }, (_, i) => planOf(`key${i}`)));
    await vi.advanceTimersByTimeAsync(2000);
    expect([new Set(await plans), asked().length]).toEqual([new Set(['ip:203.0.113.7 1']), 1000]);
  });
});
