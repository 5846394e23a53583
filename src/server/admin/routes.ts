import { json, type PathHandlers, type Reply } from '../router.js';
import type { Runtime } from '../runtime.js';
import { Activity } from './activity.js';
import { clientRoutes } from './clients.js';
import { Metrics } from './metrics.js';
import { statusOf } from './status.js';

const text = (status: number, line: string): Reply => ({ status, type: 'text/plain', body: `${line}\n` });

/** The probes, the metrics and the API, by path. */
export function apiRoutes(runtime: Runtime, isCounting: boolean): Record<string, PathHandlers> {
  const activity = new Activity(runtime.config);
  runtime.onReload((result) => activity.recordReload(result, runtime.config));
  runtime.store.observers.add(activity);
  return {
    '/healthz': { isOpen: true, GET: () => text(200, 'ok') },
    // Readiness ignores the store: every instance would fail at once, while onStoreFailure can still decide.
    '/readyz': { isOpen: true, GET: () => (runtime.ready ? text(200, 'ready') : text(503, 'not ready')) },
    ...clientRoutes(runtime, activity),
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
