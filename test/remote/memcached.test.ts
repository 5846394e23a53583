import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { concurrency, createLimiter, fixedWindow, slidingLog } from '../../src/index.js';
import { memcachedStore } from '../../src/stores/memcached/index.js';
import { admitted, atOnce, inTurn } from '../stores/contract/calls.js';
import { withoutHeartbeat } from '../support/heartbeat.js';
import { startMemcached } from '../support/memcached.js';
import { freePort } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { forTest, PATIENT, watched } from './fixtures.js';

const DAY_SECONDS = 86_400;

describeWith(['memcached'], 'the Memcached store', () => {
  let memcached;
  beforeAll(async () => {
    memcached = await startMemcached();
  });
  afterAll(() => memcached.stop());

  const open = (options = {}) => forTest(withoutHeartbeat(memcachedStore({ url: memcached.url, ...options })));
  const secondsLeft = async (key) => Number(/t(-?\d+)/.exec(await memcached.command(`mg ${key} t`))[1]);

  it('stores a versioned record under the prefix, the name and the key', async () => {
    const limit = fixedWindow({ limit: 5, window: '1s' });
    await watched(open({ clock: () => 7250 }), { ...PATIENT, limits: limit }).limiter.consume('layout', 2);
    const reply = Buffer.from(await memcached.command('mg sluicegate:api:layout v\r\nmn'), 'latin1');
    const item = reply.subarray('VA 53\r\n'.length, -'\r\nMN'.length);
    expect([item.length, item[0], item.readUInt32LE(17)]).toEqual([53, 1, 4]);
    expect([1, 9, 21].map((at) => item.readDoubleLE(at))).toEqual([limit.id, 8000, 7250]);
  });

  it('merges a burst on one key into one swap', async () => {
    const { limiter } = watched(open(), { ...PATIENT, capacity: 1500 });
    await limiter.consume('hot');
    const before = await memcached.stat('cmd_set');
    expect(admitted(await atOnce(2000, () => limiter.consume('hot')))).toBe(1499);
    expect((await memcached.stat('cmd_set')) - before).toBe(1);
  });

  it.each([
    ['10s', 11],
    ['29d', 29 * DAY_SECONDS + 1],
    ['30d', 31 * DAY_SECONDS + 1],
    ['366d', 367 * DAY_SECONDS + 1],
  ])('keeps a log of %s for %i seconds', async (window, seconds) => {
    const { limiter } = watched(open(), { ...PATIENT, limits: slidingLog({ limit: 1, window }) });
    expect(admitted(await inTurn(2, () => limiter.consume(window)))).toBe(1);
    expect(Math.abs((await secondsLeft(`sluicegate:api:${window}`)) - seconds)).toBeLessThanOrEqual(3);
  });

  it('keeps a block that ends after the last date that Memcached can hold', async () => {
    const { limiter } = watched(open(), PATIENT);
    await limiter.block('for-good', '30000d');
    expect((await limiter.consume('for-good')).reason).toBe('blocked');
    expect(await secondsLeft('sluicegate:api:for-good')).toBe(-1);
  });

  it('refuses at set-up a log that could outgrow an item', async () => {
    const create = (limits) => createLimiter({ name: 'api', store: open(), limits });
    const message = 'Invalid limit: 30001. Its log could outgrow a Memcached item.';
    expect(() => create(slidingLog({ limit: 30_001, window: '1h' }))).toThrow(message);
    expect(() => create(concurrency({ limit: 30_001, ttl: '1m' }))).toThrow(message);
    // A window has no more entries than milliseconds.
    const limiter = create([slidingLog({ limit: 30_000, window: '1h' }), slidingLog({ limit: 1e6, window: '1s' })]);
    await expect(limiter.consume('a', { limits: slidingLog({ limit: 30_001, window: '1h' }) })).rejects.toThrow(
      message,
    );
  });

  it('refuses a call, and keeps the counts, when many logs together fill an item', async () => {
    let now = 1e12;
    const limits = Array.from({ length: 32 }, (_, i) => slidingLog({ name: `log${i}`, limit: 3000, window: '1h' }));
    const { limiter } = watched(open({ clock: () => now }), { ...PATIENT, limits });
    function call() {
      now++;
      return limiter.consume('large');
    }
    // Each call adds 512 bytes to 1,665.
    expect(admitted(await atOnce(2042, call))).toBe(2042);
    expect((await call()).reason).toBe('overloaded');
    expect(await limiter.peek('large')).toMatchObject({ source: 'store', remaining: 958 });
  });

  it('fails only the key that holds something else, until it is reset', async () => {
    await memcached.command('ms sluicegate:api:taken 5\r\nhello');
    const { limiter, events } = watched(open(), PATIENT);
    const decisions = await Promise.all([limiter.consume('taken'), limiter.consume('free')]);
    expect(decisions.map(({ source }) => source)).toEqual(['fallback', 'store']);
    expect(events[0].error.message).toMatch(/unknown format/);
    await limiter.reset('taken');
    expect((await limiter.consume('taken')).source).toBe('store');
  });

  it('gives up as overloaded after 32 lost swaps', async () => {
    // Before each of the store's writes, this relay slips in another's.
    const rival = 'ms sluicegate:api:contested 1 q\r\n\x01\r\n';
    const relay = createServer({ noDelay: true }, (near) => {
      const far = connect({ port: memcached.port, host: '127.0.0.1', noDelay: true });
      near
        .on('data', (chunk) => chunk.includes('ms ') && far.write(rival))
        .pipe(far)
        .pipe(near);
    });
    const port = await freePort();
    await once(relay.listen(port, '127.0.0.1'), 'listening');
    onTestFinished(() => void relay.close());
    const { limiter, events } = watched(open({ url: `memcached://127.0.0.1:${port}` }), PATIENT);
    const before = await memcached.stat('cmd_set');
    expect(await limiter.consume('contested')).toMatchObject({ allowed: false, reason: 'overloaded' });
    expect((await memcached.stat('cmd_set')) - before).toBe(64);
    expect(events).toEqual([]);
  });

  it('names the cause when compare-and-swap is off', async () => {
    const { url } = forTest(await startMemcached(['-C']));
    const { limiter, events } = watched(open({ url }), PATIENT);
    await inTurn(2, () => limiter.consume('a'));
    expect(events[0].error.message).toMatch(/Start Memcached without -C/);
  });
});
