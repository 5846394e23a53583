// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is how rules name a variable
import { hash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { runInNewContext } from 'node:vm';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { rateLimit } from '../../src/adapters/fetch.js';
import { loadRules, RulesError } from '../../src/config/index.js';
import { parseConfig, readConfig } from '../../src/config/read.js';
import { warningsAbout } from '../../src/config/warnings.js';
import { calendarQuota, concurrency, memoryStore, slidingLog, tokenBucket } from '../../src/index.js';
import { defineStore } from '../../src/stores/records/index.js';
import { fileWith, START } from '../support/rules.js';

const rule = { name: 'api', limits: '2/min' };

async function mistakesIn(object, options?) {
  const error = await loadRules(object, options).catch((error) => error);
  expect(error).toBeInstanceOf(RulesError);
  expect(error.code).toBe('INVALID_RULES');
  return error.mistakes.map(({ problem, remedy }) => `${problem}. ${remedy}`);
}

async function statuses(rules, count, tier?) {
  const limit = rateLimit({ rules, identify: () => ({ id: tier ?? 'ann', tier }), address: () => '203.0.113.7' });
  const handler = limit(() => new Response());
  const seen = [];
  while (seen.length < count) seen.push((await handler(new Request('http://app.test/'))).status);
  return seen;
}

function watchConsole() {
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  return () => warn.mock.calls.flat();
}

function frozen(value) {
  if (Array.isArray(value) || value?.constructor === Object) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

describe('rules as an object', () => {
  test('give the settings that the same file gives', async () => {
    const text = `
      exempt: [10.0.0.0/8, monitoring]
      clients: { jwt: { secret: "\${SECRET}" }, keys: [{ id: 7, sha256: "${hash('sha256', 'k')}" }] }
      rules:
        - name: login
          match: { path: /login, method: POST }
          by: [ip, "body:user"]
          limits: [{ algorithm: sliding-log, limit: 5, window: 15m }, 100/d]
          overrides: [{ tier: pro, limits: unlimited }]
          ban: { after: 3, within: 1m, for: 1h }`;
    const env = { SECRET: 'from the environment' };
    const config = await readConfig(frozen(parse(text)), env);
    expect(config).toEqual(parseConfig(text, 'loadRules', env));
    expect(config.clients.jwt.secret).toBe(env.SECRET);
  });

  test("take the library's limits, in overrides too", async () => {
    const overrides = [{ tier: 'pro', limits: [tokenBucket({ capacity: 3, refill: '1/h' }), '100/d'] }];
    const limits = slidingLog({ limit: 1, window: '15m' });
    const rules = await loadRules({ rules: [{ name: 'api', limits, overrides }] }, { clock: () => START });
    expect(await statuses(rules, 2)).toEqual([200, 429]);
    expect(await statuses(rules, 4, 'pro')).toEqual([200, 200, 200, 429]);
  });

  test('count tokens with a copy of a limit, which others may be using for requests', async () => {
    const limits = [slidingLog({ limit: 9000, window: '1m' }), concurrency({ limit: 2 })];
    const config = await readConfig({ rules: [{ name: 'chat', cost: { tokens: 'total' }, limits }] });
    expect(config.rules[0].limits.map(({ unit, signature }) => [unit, signature])).toEqual([
      ['tokens', limits[0].signature],
      ['requests', limits[1].signature],
    ]);
    expect(limits[0].unit).toBe('requests');
  });

  test("use the library's store, and leave it open", async () => {
    const store = memoryStore({ clock: () => START });
    const close = vi.spyOn(store, 'close');
    const rules = await loadRules({ store, rules: [rule] });
    await statuses(rules, 1);
    await rules.close();
    expect([rules.store === store, store.size, close.mock.calls.length]).toEqual([true, 1, 0]);
    await expect(loadRules({ store, rules: [] }, { clock: Date.now })).rejects.toThrow('Give it to the store');
  });

  test('read undefined as absent, and pass over the listeners', async () => {
    const sparse = {
      store: undefined,
      misspelt: undefined,
      clients: { jwt: { jwksUrl: undefined, secret: 's' } },
      rules: [undefined, { ...rule, maxWait: undefined, limits: [{ algorithm: undefined, limit: 2, window: '1m' }] }],
    };
    const dense = { clients: { jwt: { secret: 's' } }, rules: [{ ...rule, limits: { limit: 2, window: '1m' } }] };
    expect(await readConfig(sparse)).toEqual(await readConfig(dense));
    expect(await statuses(await loadRules({ gateway: new Map(), rules: [rule] }), 1)).toEqual([200]);
  });

  test('may come from another realm, as under Jest', async () => {
    const rules = await loadRules(runInNewContext(`(${JSON.stringify({ rules: [rule] })})`), { clock: () => START });
    expect(await statuses(rules, 3)).toEqual([200, 200, 429]);
  });

  test('name files from the working directory', async () => {
    const keysFile = join(dirname(fileWith('')), 'keys.csv');
    writeFileSync(keysFile, `id,sha256\nacme,${hash('sha256', 'k')}`);
    const { clients } = await readConfig({ clients: { keysFile: relative('.', keysFile) }, rules: [] });
    expect(clients.keys.size).toBe(1);
  });
});

describe('a mistake in an object has its path, its value and its remedy', () => {
  const circle = { path: '/' };
  circle.host = circle;
  const prices = { '*': { input: 1, output: 2 } };
  const log = slidingLog({ limit: 1_000_000, window: '1h' });

  test.each([
    [{ rules: [rule], exemt: [] }, 'The object has an unknown key "exemt". Did you mean exempt?'],
    [{ rules: [{ ...rule, action: 'rejct' }] }, 'rules[0].action cannot be "rejct". Did you mean reject?'],
    [{ rules: [{ ...rule, cost: NaN }] }, 'rules[0].cost cannot be NaN. Use a whole number'],
    [{ rules: [rule, rule] }, 'rules[1].name cannot be "api". rules[0] has this name too.'],
    [{ rules: [{ ...rule, limits: [log, log] }] }, 'rules[0].limits[1] cannot be 1000000 per 1h'],
    [{ rules: [{ ...rule, match: { path: /login/ } }] }, 'rules[0].match.path cannot be of type RegExp. Use text'],
    [{ rules: [{ ...rule, match: new Map() }] }, 'rules[0].match cannot be of type Map.'],
    [{ rules: [{ ...rule, by: () => 'a' }] }, 'rules[0].by cannot be of type Function.'],
    [{ rules: [{ ...rule, match: circle }] }, 'rules[0].match.host holds itself.'],
    [{ rules: [rule], store: Promise.resolve(memoryStore()) }, 'store cannot be of type Promise.'],
    [{ rules: [rule], contact: '${NOT_SET}' }, 'contact is not valid: ${NOT_SET} is not set.'],
    [
      { rules: [{ name: 'a', cost: { prices }, limits: calendarQuota({ limit: 50, per: 'month' }) }] },
      'whole units, and this rule counts money',
    ],
    [
      { store: defineStore({ name: 'own', transact() {} }), rules: [{ ...rule, limits: log }] },
      'rules[0].limits cannot be 1000000 per 1h',
    ],
  ])('case %#', async (object, message) => {
    expect(await mistakesIn(object)).toEqual([expect.stringContaining(message)]);
  });

  test('and never a secret', async () => {
    const object = {
      store: 'redis://user:hunter2@host:port',
      clients: { lookup: { url: '${URL}', token: 'hunter2 hunter2' }, keys: [{ id: 'a', sha256: 'hunter2' }] },
      rules: [],
    };
    const mistakes = await mistakesIn(object, { env: { URL: 'hunter2' } });
    expect(mistakes.map((text) => text.split(' ')[0])).toEqual([
      'store',
      'clients.lookup.url',
      'clients.lookup.token',
      'clients.keys[0].sha256',
    ]);
    expect(mistakes.join()).not.toContain('hunter2');
  });
});

describe('loadRules warns', () => {
  const text = `
    clients: { jwt: { secret: short }, idHeader: X-Id }
    rules: [{ name: api, limits: 1/s, action: flag, ban: { after: 1, within: 1m, for: 1m } }]`;

  test.each([
    ['a file', fileWith(text), undefined],
    ['an object', parse(text), 'loadRules'],
  ])('of all that check finds in %s', async (_, source, name = source) => {
    const printed = watchConsole();
    await loadRules(source);
    const checked = [...warningsAbout(parseConfig(text, ''))];
    expect(checked).toHaveLength(3);
    expect(printed()).toEqual(checked.map((warning) => `sluicegate: ${name}: ${warning}`));
  });

  test('of an ambiguous number in an object', async () => {
    const printed = watchConsole();
    await loadRules({ rules: [{ ...rule, limits: '10.000/h' }] });
    expect(printed()).toEqual([expect.stringContaining('loadRules: "10.000" is read as 10')]);
  });

  test('of a tier that looks misspelt, unless lookupKey may give it', async () => {
    const printed = watchConsole();
    const clients = { keys: [{ id: 'a', tier: 'premium', sha256: hash('sha256', 'k') }] };
    const object = { clients, rules: [{ ...rule, overrides: [{ tier: 'premiun', limits: '9/s' }] }] };
    await loadRules(object, { lookupKey: () => undefined });
    expect(printed()).toEqual([]);
    await loadRules(object);
    expect(printed()).toEqual([expect.stringContaining('Did you mean premium?')]);
  });
});
