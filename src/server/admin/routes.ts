import { readJson } from '../json.js';
import { json, type Reply, type Route } from '../router.js';
import type { Runtime } from '../runtime.js';
import { Activity } from './activity.js';
import { loadAssets } from './assets.js';
import { ClientApi } from './clients.js';
import { type Demo, demoBucket, sendDemoRequest } from './demo.js';
import { Health } from './health.js';
import { Metrics } from './metrics.js';
import { statusOf } from './status.js';

const MAX_BODY_BYTES = 16 * 1024;

const text = (status: number, line: string): Reply => ({ status, type: 'text/plain', body: `${line}\n` });

const action = (act: (call: unknown) => Promise<unknown>): Route => ({
  POST: async (request) => json(await act(await readJson(request, MAX_BODY_BYTES))),
});

/** The admin listener's routes, by path. */
export async function createRoutes(runtime: Runtime, isCounting: boolean, demo?: Demo): Promise<Map<string, Route>> {
  const activity = new Activity(runtime.config);
  runtime.onReload(({ ok }) => ok && activity.follow(runtime.config));
  const health = new Health(runtime);
  const clients = new ClientApi(runtime, activity);

  const routes = new Map<string, Route>([
    ['/healthz', { isOpen: true, GET: () => text(200, 'ok') }],
    // The store is no part of this. Every instance would fail at once, while onStoreFailure can still decide.
    ['/readyz', { isOpen: true, GET: () => (runtime.ready ? text(200, 'ready') : text(503, 'not ready')) }],
    ['/api/client', { GET: async (_, query) => json(await clients.lookUp(Object.fromEntries(query))) }],
    ['/api/client/reset', action((call) => clients.reset(call))],
    ['/api/client/block', action((call) => clients.block(call))],
    ['/api/client/unblock', action((call) => clients.unblock(call))],
    ['/api/client/forget', action(async (call) => clients.forget(call))],
  ]);
  routes.set('/api/dashboard', {
    GET: (_, query) =>
      json({ ...statusOf(runtime, activity, health, query.get('rule') ?? ''), isCounting, isDemo: Boolean(demo) }),
  });
  for (const [path, asset] of await loadAssets()) routes.set(path, { isOpen: true, GET: () => asset });

  if (isCounting) {
    runtime.onOutcome(activity.record);
    runtime.onCost(activity.recordCost);
    runtime.onAdmission(activity.traffic.record);
    const sampler = setInterval(() => activity.finishSecond(Date.now()), 1000).unref();
    runtime.onStop(() => clearInterval(sampler));
    const metrics = new Metrics(runtime, activity);
    routes.set('/metrics', {
      GET: async () => ({ type: metrics.registry.contentType, body: await metrics.registry.metrics() }),
    });
  }
  if (demo) {
    routes.set('/api/demo/overload', { POST: () => json({ seconds: demo.startOverload() }) });
    routes.set('/api/demo', {
      GET: async () => json(await demoBucket(demo, clients)),
      POST: async () => json(await sendDemoRequest(demo, clients)),
    });
  }
  return routes;
}
