import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { listen } from '../support/listen.js';
import { startCli } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startServerProcess } from '../support/server.js';
import { post } from '../support/service.js';
import { startReceiver } from './receiver.js';

describeWith(['redis-server'], 'two gateways on one Redis', () => {
  test("follow a customer's billing day and overage, send each webhook once, and agree on the usage", async () => {
    // Two weeks off, so that no period ends during the test.
    const billedOn = new Date(Date.now() + 14 * 86_400_000);
    const resetAt = billedOn.setUTCHours(0, 0, 0, 0);
    const plan = { algorithm: 'calendar-quota', name: 'calls', per: 'month', startDay: billedOn.getUTCDate() };
    const limits = { monthly: { ...plan, limit: 100, overage: 20 } };
    const app = await listen(async (request, response) => {
      const key = request.url === '/keys' && (await json(request)).key;
      response.setHeader('content-type', 'application/json').end(JSON.stringify({ id: `${key}-inc`, limits }));
    });
    const [redis, receiver] = [await startRedis(), await startReceiver()];
    onTestFinished(() => redis.stop());
    const rules = `
store: ${redis.url}
storeTimeout: 20s
gateway: { listen: 0, upstream: "${app}" }
service: { listen: 0 }
admin: { listen: 0 }
blocked: [former]
clients: { lookup: { url: "${app}/keys" } }
rules:
  - name: monthly
    limits: { algorithm: calendar-quota, name: calls, limit: 10, per: month }
    lease: 30
    notify: ${receiver.notify('at: [80, 100, 110]')}`;
    const gateways = await Promise.all([startServerProcess(rules), startServerProcess(rules)]);
    onTestFinished(() => Promise.all(gateways.map((gateway) => gateway.stop())));

    const statuses = await Promise.all(
      Array.from({ length: 300 }, async (_, i) => {
        const response = await fetch(gateways[i % 2].url(), { headers: { 'x-api-key': i % 4 < 2 ? 'ada' : 'bob' } });
        await response.arrayBuffer();
        return response.status;
      }),
    );
    expect([200, 429].map((wanted) => statuses.filter((status) => status === wanted).length)).toEqual([240, 60]);

    const usage = { name: 'calls', limit: 100, used: 120, remaining: 0, credit: 0, resetAt };
    for (const { url } of gateways) {
      const ask = async (call) => (await post(`${url('service')}/v1/usage`, { rule: 'monthly', ...call })).body;
      expect(await ask({ key: 'ada-inc' })).toEqual([usage]);
      expect(await ask({ key: 'former', limits: { ...plan, limit: 7 } })).toEqual([
        { ...usage, limit: 7, used: 0, remaining: 7 },
      ]);
      const admin = await (await fetch(`${url('admin')}/api/client?client=bob-inc`)).json();
      expect(admin.usage).toMatchObject([{ rule: 'monthly', key: 'client:bob-inc', ...usage }]);
    }
    const command = startCli(['usage', gateways[0].file, '--json'], { stdio: ['ignore', 'pipe', 'ignore'] });
    expect(await command.exited).toBe(0);
    expect(JSON.parse(command.output())).toMatchObject(
      ['client:ada-inc', 'client:bob-inc'].map((key) => ({ key, used: 120, resetAt })),
    );

    // A gateway that stops sends what it still holds, so a repeat could not come later.
    await Promise.all(gateways.map((gateway) => gateway.stop('SIGTERM')));
    const sent = receiver.events().toSorted((a, b) => a.key.localeCompare(b.key) || a.percent - b.percent);
    const event = { type: 'threshold', rule: 'monthly', name: 'calls', limit: 100, resetAt };
    expect(sent).toEqual(
      ['client:ada-inc', 'client:bob-inc'].flatMap((key) =>
        [80, 100, 110].map((percent) => ({ ...event, key, percent, used: percent })),
      ),
    );
  });
});
