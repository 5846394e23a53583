import { readJson } from '../json.js';
import { json, type PathHandlers, type Reply } from '../router.js';
import type { Runtime } from '../runtime.js';
import { Activity } from './activity.js';
import { ClientApi } from './clients.js';
import { Metrics } from './metrics.js';
import { statusOf } from './status.js';

const MAX_BODY_BYTES = 16 * 1024;

const text = (status: number, line: string): Reply => ({ status, type: 'text/plain', body: `${line}\n` });

const action = (act: (call: unknown) => unknown): PathHandlers => ({
  POST: async (request) => json(await act(await readJson(request, MAX_BODY_BYTES))),
});

/** The probes, the metrics and the API, by path. */
export function apiRoutes(runtime: Runtime, isCounting: boolean): Record<string, PathHandlers> {
  const activity = new Activity(runtime.config);
  runtime.onReload((result) => activity.recordReload(result, runtime.config));
  runtime.store.observers.add(activity);
  const clients = new ClientApi(runtime, activity);
  return {
    '/healthz': { isOpen: true, GET: () => text(200, 'ok') },
    // Readiness ignores the store: every instance would fail at once, while onStoreFailure can still decide.
    '/readyz': { isOpen: true, GET: () => (runtime.ready ? text(200, 'ready') : text(503, 'not ready')) },
    '/api/client': { GET: async (_, query) => json(await clients.lookUp(Object.fromEntries(query))) },
    '/api/client/reset': action((call) => clients.reset(call)),
    '/api/client/block': action((call) => clients.block(call)),
    '/api/client/unblock': action((call) => clients.unblock(call)),
    '/api/client/forget': action((call) => clients.forget(call)),
    '/api/dashboard': { GET: (_, query) => json(statusOf(runtime, activity, isCounting, query.get('rule') ?? '')) },
    ...(isCounting && { '/metrics': startCounting(runtime, activity) }),
  };
}

function startCounting(runtime: Runtime, activity: Activity): PathHandlers {
  runtime.onOutcome(activity.record);
  runtime.onCost(activity.recordCost);
  runtime.onAdmission(activity.traffic.record);
  const sampler = setInterval(() => activity.finishSecond(Date.now()), 1000).unref();
  runtime.onStop(() => clearInterval(sampler));
  const metrics = new Metrics(runtime, activity);
  return { GET: async () => ({ type: metrics.registry.contentType, body: await metrics.registry.metrics() }) };
}
